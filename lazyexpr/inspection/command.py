"""`python -m lazyexpr script.py`: runs a script as Python would, and then prints its profile."""

import argparse
import atexit
import builtins
import contextlib
import os
import subprocess
import sys
import threading
import time
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from lazyexpr.counters import current_profiler
from lazyexpr.inspection import swapping, words
from lazyexpr.inspection.profiling import Profile


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m lazyexpr",
        usage="%(prog)s [options] script.py [arguments]",
        description="Run a script with lazyexpr.numpy in place of NumPy, and print its profile on stderr.",
        allow_abbrev=False,
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--compare", action="store_true", help="run it with NumPy first, and print both times")
    mode.add_argument("--no-swap", action="store_true", help="leave its imports as they are")
    parser.add_argument("--rows", type=int, default=20, metavar="N", help="print the N slowest lines (20)")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="write a trace for Chrome or Perfetto")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    own_options = sys.argv[1 : len(sys.argv) - len(options.command)]
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("name a script to run")
    if not os.path.isfile(options.command[0]):
        parser.error(f"can't open file {options.command[0]!r}")
    if options.rows < 0:
        parser.error("--rows cannot be negative")
    if options.trace and (options.trace.is_dir() or not options.trace.absolute().parent.is_dir()):
        parser.error(f"--trace cannot write to {str(options.trace)!r}")
    if options.compare:
        others = [word for word in own_options if word not in ("--compare", "--")]
        sys.exit(_compare(others, ["--", *options.command]))
    path = os.path.abspath(options.command[0])
    _profile_until_exit(path, options.rows, options.trace and options.trace.absolute())
    _run(path, options.command, swaps=not options.no_swap)


def _compare(options: list[str], command: list[str]) -> int:
    """Each run has a process of its own, and is timed from start to end."""
    seconds = []
    for name, arguments in (("NumPy", command), ("lazyexpr", ["-m", "lazyexpr", *options, *command])):
        print(f"== with {name}", file=sys.stderr, flush=True)
        began = time.perf_counter()
        if status := subprocess.call([sys.executable, *arguments]):
            print(f"the run with {name} ended with status {status}", file=sys.stderr)
            return status if status > 0 else 128 - status
        seconds.append(time.perf_counter() - began)
    theirs, ours = seconds
    times = f"NumPy {words.duration(theirs)}, lazyexpr {words.duration(ours)}"
    print(f"== {times}: {theirs / ours:.2f}x, with start-up and compiling", file=sys.stderr)
    return 0


def _profile_until_exit(path: str, rows: int, trace: Path | None) -> None:
    """The script's threads and exit handlers finish first, and its traceback comes before the table."""
    profile, process, stderr = Profile(path).__enter__(), os.getpid(), sys.stderr
    listener = current_profiler.get()

    def join_in(*event: object) -> None:
        """A new thread has a context of its own."""
        sys.setprofile(None)
        current_profiler.set(listener)

    def report() -> None:
        if os.getpid() == process:
            profile.__exit__()
            if trace:
                profile.write_trace(trace)
            with contextlib.suppress(AttributeError, OSError, ValueError):  # it is closed, or is gone
                sys.stdout.flush()
            if not stderr.closed:
                print(profile.table(rows), file=stderr)

    threading.setprofile(join_in)
    atexit.register(report)


def _run(path: str, argv: list[str], swaps: bool) -> None:
    folder = Path(path).resolve().parent
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)
    if swaps:
        swapping.swap_under(folder)
    loader = (swapping.SwappingLoader if swaps else SourceFileLoader)("__main__", path)
    script = sys.modules["__main__"] = ModuleType("__main__")
    vars(script).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    try:
        exec(loader.source_to_code(loader.get_data(path), path), vars(script))
    except BaseException:
        _hide_our_frames()
        raise  # so that the interpreter chooses the exit status


def _hide_our_frames() -> None:
    hook = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, whole: TracebackType | None) -> None:
        kept, links = None, []
        while whole:
            links.append(whole)
            whole = whole.tb_next
        is_loading = False  # Python leaves out the frames of its own importer, but not those above our loader
        for link in reversed(links):
            frame = link.tb_frame
            if frame.f_code is _run.__code__:
                break
            is_importer = frame.f_code.co_filename.startswith("<frozen importlib")
            is_loading = frame.f_globals is vars(swapping) or (is_loading and is_importer)
            if not is_loading:
                kept = TracebackType(kept, frame, link.tb_lasti, link.tb_lineno)
        hook(kind, error.with_traceback(kept), kept)

    sys.excepthook = show
