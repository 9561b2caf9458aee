"""Run the benchmarks and print their tables as Markdown."""

import argparse
import os
import sys
import tempfile

# NumPy asks for huge pages by itself; without these, JAX and PyTorch mostly time page faults.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", "THP_MEM_ALLOC_ENABLE": "1"}
SECTIONS = [
    "race",
    "awkward",
    "cached",
    "bandwidth",
    "overhead",
    "start",
    "memory",
    "indexing",
    "operations",
    "calls",
    "option",
    "loops",
    "programs",
    "sweep",
]


def main():
    if not HUGE_PAGES.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | HUGE_PAGES)
    cli = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    cli.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    cli.add_argument("--peers", default="numpy,numexpr,numba,jax,torch")
    cli.add_argument(
        "--only", help="workloads by name, or operations and calls by words; separated by commas"
    )
    cli.add_argument("--plot", default="docs/sweep.svg", help="where the size sweep's plot goes")
    options = cli.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        cli.error(f"no such section: {', '.join(unknown)}")

    from benchmarks import costs, everyday, indexing, monte_carlo, operations, race, sweep, user_loops
    from benchmarks.numpy_programs import harness
    from lx_gpu_check.awkward import AWKWARD
    from lx_gpu_check.workloads import WORKLOADS

    def racing(workloads, **timing):
        if chosen := [w for w in workloads if not options.only or w.name in options.only.split(",")]:
            race.race(chosen, options.peers.split(","), **timing)

    sections = {
        "race": lambda: racing(WORKLOADS),
        "awkward": lambda: racing(AWKWARD),
        "cached": lambda: racing([race.shrunk(w, 64) for w in WORKLOADS], repeats=100),
        "bandwidth": costs.bandwidth,
        "overhead": costs.overhead,
        "start": costs.start_up,
        "memory": costs.memory,
        "indexing": indexing.run,
        "operations": lambda: operations.run(options.only),
        "calls": lambda: everyday.run(options.only),
        "option": monte_carlo.run,
        "loops": lambda: user_loops.run(options.only),
        "programs": harness.run,
        "sweep": lambda: sweep.run(options.plot),
    }
    with tempfile.TemporaryDirectory() as os.environ["LAZYEXPR_CACHE_DIR"]:  # so that first calls compile
        for name in options.sections or SECTIONS:
            print(f"\n## {name}")
            sections[name]()


main()
