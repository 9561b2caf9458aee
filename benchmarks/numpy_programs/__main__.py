"""Time whole programs under NumPy and lazyexpr.numpy, each in a fresh process with an empty cache."""

import argparse
import sys

from benchmarks.numpy_programs import FIELDS, PROGRAMS, harness


def main():
    cli = argparse.ArgumentParser(prog="python -m benchmarks.numpy_programs", description=__doc__)
    cli.add_argument("names", nargs="*", help=f"programs, or any of {', '.join(FIELDS)}; all by default")
    cli.add_argument("--later", type=int, default=harness.LATER_RUNS, help="runs after the first")
    cli.add_argument("--timeout", type=float, default=harness.TIMEOUT, help="seconds for each process")
    cli.add_argument("--small", action="store_true", help="use the tests' sizes")
    options = cli.parse_args()
    if unknown := set(options.names) - {*PROGRAMS, *FIELDS}:
        cli.error(f"no such program: {', '.join(sorted(unknown))}; there are {', '.join(PROGRAMS)}")
    if options.later < 1:
        cli.error("--later must be at least 1")
    wanted = set(options.names or FIELDS)
    names = [
        name
        for name, each in PROGRAMS.items()
        if wanted & {name, each.function.__module__.rpartition(".")[2]}
    ]
    if failed := harness.run(names, options.later, options.timeout, options.small):
        sys.exit(f"failed: {', '.join(failed)}")


main()
