"""The outcomes as a page of Markdown."""

import dataclasses
import statistics
import textwrap

from lx_gpu_check.peers import BorrowingError
from lx_gpu_check.worker import NOT_RUN

_LEGEND = """\
Times are in microseconds, with the inputs on the device and each result in new memory. "copy" is the
driver's own copy of as many bytes as the inputs and results have, and "kernels" is lazyexpr's launches, both
on the GPU's clock. The other times are those of a whole call: "plain" builds its expression each time, as
CuPy does, and "fused" is under `lx.fuse`, as JAX and PyTorch are compiled. "speed-up" is the fastest peer's
time over that of "fused".
""".strip()


@dataclasses.dataclass
class Report:
    facts: dict = dataclasses.field(default_factory=dict)
    cases: dict = dataclasses.field(default_factory=dict)  # an outcome for each name
    workloads: dict = dataclasses.field(default_factory=dict)
    peers: dict = dataclasses.field(default_factory=dict)  # for each, an outcome for each workload

    @property
    def passed(self):
        """A peer's own trouble is reported, but is no failure of ours."""
        ours = (outcome.error for outcome in (*self.cases.values(), *self.workloads.values()))
        theirs = (outcome.kind for outcomes in self.peers.values() for outcome in outcomes.values())
        return not any(ours) and BorrowingError not in theirs

    @property
    def verdict(self):
        outcomes = [*self.cases.values(), *self.workloads.values()]
        right, not_run = sum(not outcome.error for outcome in outcomes), outcomes.count(NOT_RUN)
        counts = f"{right} right, {len(outcomes) - right - not_run} failed, {not_run} not run"
        return f"{'Passed' if self.passed else 'FAILED'}: {counts}."

    def __str__(self):
        results = ([name, _word(outcome)] for name, outcome in (self.cases | self.workloads).items())
        sections = [
            f"# lazyexpr on a GPU\n\n{self.verdict}",
            _table(["Machine", ""], self.facts.items()),
            f"## Speed\n\n{_LEGEND}\n\n{self._speeds()}",
            f"## Results against NumPy\n\n{_table(['Program', 'Result'], results)}",
            *(f"## {name}\n\n{textwrap.indent(error, '    ')}" for name, error in self._errors()),
        ]
        return "\n\n".join(sections) + "\n"

    def _speeds(self):
        rows, speed_ups = [], []
        for name, (ours, error, _) in self.workloads.items():
            if error:
                continue
            theirs = [outcomes[name] for outcomes in self.peers.values()]
            row = [name, f"{ours['bytes'] / ours['copy'] / 1e9:.4g}", f"{ours['copy'] / ours['kernels']:.0%}"]
            row += [f"{ours[kind] * 1e6:.1f}" for kind in ("copy", "kernels", "plain", "fused")]
            row += [_word(outcome) if outcome.error else f"{outcome.value * 1e6:.1f}" for outcome in theirs]
            if times := [outcome.value for outcome in theirs if not outcome.error]:
                speed_ups.append(min(times) / ours["fused"])
            rows.append([*row, f"{speed_ups[-1]:.2f}" if times else ""])
        heads = ["Workload", "copy, GB/s", "share of that", "copy", "kernels", "plain", "fused", *self.peers]
        table = _table([*heads, "speed-up"], rows)
        if not speed_ups:
            return f"{table}\n\nNo peer was timed."
        return (
            f"{table}\n\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups):.2f}."
        )

    def _errors(self):
        theirs = {f"{name} in {peer}": each for peer in self.peers for name, each in self.peers[peer].items()}
        for name, outcome in (self.cases | self.workloads | theirs).items():
            if outcome.error and outcome != NOT_RUN:
                yield name, outcome.error


def _word(outcome):
    return "not run" if outcome == NOT_RUN else "failed" if outcome.error else "right"


def _table(heads, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))
