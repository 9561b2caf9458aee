"""Compare random programs with NumPy, and print each that differs as a script that repeats it."""

import argparse
import collections
import faulthandler
import itertools
import multiprocessing
import os
import resource
import traceback
from concurrent import futures

from tests.fuzz import fused
from tests.fuzz.comparison import Comparison, journal_of, open_device
from tests.fuzz.machine import Tally, search
from tests.fuzz.outside import search as outside
from tests.fuzz.outside.drop_in import DropIn
from tests.fuzz.outside.shared_memory import SharedMemory
from tests.support import has_real_gpu

_PROGRAMS_PER_BATCH = 30
_JUDGES = {"shared-memory": SharedMemory, "drop-in": DropIn}
_KINDS = ["tensors", *_JUDGES, "fused"]
_PROGRAMS_OF_REAL_SIZES = 5  # in each batch of a judge's
_MOST_FAILURES = 20
_MOST_BYTES = 6 << 30  # for each process: a greedy statement must get MemoryError, not take the machine down


def _search(options, kind, seed, tally):
    shrinks = not options.no_shrink
    if kind in _JUDGES:
        outside.search(_JUDGES[kind], _PROGRAMS_PER_BATCH, seed, False, shrinks, tally.counts)
        outside.search(_JUDGES[kind], _PROGRAMS_OF_REAL_SIZES, seed, True, shrinks, tally.counts)
    elif kind == "fused":
        for number in range(_PROGRAMS_PER_BATCH):
            calls = fused.compare(f"{seed}.{number}")
            tally.counts.update(programs=1, statements=calls, replays=calls)
    else:
        search(
            lambda: Comparison(options.device),
            _PROGRAMS_PER_BATCH,
            options.most_elements,
            seed,
            shrinks,
            tally,
        )


def _batch(options, kind, seed):
    """What was compared, and the report of a failure if there was one."""
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    open_device(options.device)
    tally = Tally()
    try:
        _search(options, kind, seed, tally)
    except Exception as error:
        report = "".join(
            traceback.format_exception(error, limit=0 if isinstance(error, AssertionError) else -6)
        )
        if tally.failures and not isinstance(error, AssertionError):
            # A fault can spoil a GPU's context, and then every shorter program fails too.
            report += f"\nThe first program that failed:\n\n{tally.failures[0]}"
        return tally.counts, report
    return tally.counts, None


class _Child:
    """A process that runs batches, so that a crash is one more failure."""

    def __init__(self):
        self.pool = futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.journal = journal_of(self.pool.submit(os.getpid).result())

    def outcome(self, batch):
        try:
            return batch.result()
        except futures.BrokenExecutor:
            return {}, f"The process died in:\n\n{self.journal.read_text()}"


def _outcomes(options, is_enough):
    seeds = (f"{options.seed}.{batch}" for batch in itertools.count())
    kinds = itertools.cycle(options.kinds)
    idle, running = [_Child() for _ in range(options.jobs)], {}
    while running or not is_enough():
        while idle and not is_enough():
            child = idle.pop()
            running[child.pool.submit(_batch, options, next(kinds), next(seeds))] = child
        for batch in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
            child = running.pop(batch)
            counts, report = child.outcome(batch)
            yield counts, report
            if report:  # the process may be spoilt
                child.pool.shutdown()
                child = _Child()
            idle.append(child)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--statements", type=int, default=100_000, help="stop after comparing this many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=_KINDS, help="by default, all that run on the device")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to run")
    parser.add_argument("--device", default="cpu", help="cuda runs on the stand-in if there is no GPU")
    parser.add_argument("--most-elements", type=int, help="by default 4,500,000, or 20,000 on the stand-in")
    parser.add_argument("--no-shrink", action="store_true", help="print a failure as it was found")
    options = parser.parse_args()
    options.kinds = options.kinds or (_KINDS if options.device == "cpu" else ["tensors"])
    if options.device != "cpu" and _JUDGES.keys() & options.kinds:
        parser.error(f"{' and '.join(_JUDGES)} run on the CPU only")
    is_simulated = options.device != "cpu" and not has_real_gpu()
    options.most_elements = options.most_elements or (20_000 if is_simulated else 4_500_000)
    totals = collections.Counter()

    def is_enough():
        return totals["statements"] >= options.statements or totals["failures"] >= _MOST_FAILURES

    for counts, report in _outcomes(options, is_enough):
        totals.update(counts)
        if report:
            totals["failures"] += 1
            print(report)
        print(
            f"{totals['statements']} statements compared in {totals['programs']} programs, "
            f"{totals['replays']} of them fused replays; {totals['failures']} failures",
            flush=True,
        )
    raise SystemExit(bool(totals["failures"]))
