"""Check lazyexpr against NumPy on the first GPU, time it beside a copy and any peers, and write a report."""

import argparse
import importlib.metadata
import importlib.util
import platform
import sys
import time
from pathlib import Path

from lx_gpu_check import cases, peers, timing
from lx_gpu_check.awkward import AWKWARD
from lx_gpu_check.report import Report
from lx_gpu_check.worker import NOT_RUN, Worker
from lx_gpu_check.workloads import WORKLOADS

_PACKAGES = ("lazyexpr", "numpy", "llvmlite", "cuda-bindings", "cupy", "jax", "torch")


def _options():
    parser = argparse.ArgumentParser("python -m lx_gpu_check", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="only these programs, as the report names them"
    )
    parser.add_argument("--output", type=Path, default=Path("gpu-check.md"), help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=450, help="the time limit; default: %(default)s")
    parser.add_argument("--reduced", action="store_true", help="tiny sizes, whose times mean nothing")
    options = parser.parse_args()
    known = [*cases.CASES, *(workload.name for workload in WORKLOADS + AWKWARD)]
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"unknown programs: {', '.join(unknown)}; choose from {', '.join(known)}")
    if not options.output.parent.is_dir() or options.output.is_dir():
        parser.error(f"the report cannot be written to {options.output}")
    options.names = options.names or known
    return options


def _versions():
    """CuPy's distribution has the version of CUDA in its name."""
    names = {each.name for each in importlib.metadata.distributions() if each.name}
    wanted = (name for name in sorted(names) if name.partition("-cuda")[0] in _PACKAGES)
    packages = (f"{name} {importlib.metadata.version(name)}" for name in wanted)
    return ", ".join([f"Python {platform.python_version()}", *packages])


def _shown(name, outcome):
    if outcome != NOT_RUN:
        print(f"{name}: {outcome.error.splitlines()[0] if outcome.error else 'done'}", flush=True)
    return outcome


def main():
    options, began = _options(), time.monotonic()
    deadline, report = began + options.seconds, Report()
    size, repeats = (600, 1) if options.reduced else (1 << 18, 50)
    workloads = [workload for workload in WORKLOADS + AWKWARD if workload.name in options.names]
    workloads = list(map(timing.reduced, workloads)) if options.reduced else workloads
    with Worker(deadline) as worker:
        machine = worker.run(timing.machine)
        if machine.error:
            reason = machine.error.split(": ", 1)[-1]  # without the exception's name
            sys.exit(f"no GPU can be used: {reason}")
        report.facts = machine.value | {"system": platform.platform(), "software": _versions()}
        for name in filter(options.names.__contains__, cases.CASES):
            report.cases[name] = _shown(name, worker.run(cases.check, name, size))
        for each in workloads:
            report.workloads[each.name] = _shown(each.name, worker.run(timing.measure, each, repeats))
    waiting = [peer for peer in peers.PEERS if importlib.util.find_spec(peer)]
    for done, peer in enumerate(waiting):
        now = time.monotonic()
        with Worker(now + (deadline - now) / (len(waiting) - done)) as worker:
            report.peers[peer] = {
                each.name: _shown(f"{each.name} in {peer}", worker.run(peers.measure, peer, each, repeats))
                for each in workloads
            }
    report.facts["sizes"] = "reduced, so the times mean nothing" if options.reduced else "full"
    report.facts["took"] = f"{time.monotonic() - began:.0f} s"
    options.output.write_text(str(report), encoding="utf-8")
    print(f"{report.verdict} The report is {options.output}")
    sys.exit(not report.passed)


if __name__ == "__main__":
    main()
