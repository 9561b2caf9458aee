"""Jobs run in a process of their own, since one fault in a kernel ends a process's use of CUDA."""

import multiprocessing
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

LONGEST_JOB = 90  # seconds


class Outcome(NamedTuple):
    value: Any = None
    error: str | None = None
    kind: type | None = None  # of the exception behind it


NOT_RUN = Outcome(error="not run: there was no time left")


class Worker:
    """Runs jobs until `deadline`, on the clock of `time.monotonic`. A failure costs only its own job."""

    def __init__(self, deadline):
        self._deadline, self._pool = deadline, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._pool:
            for process in multiprocessing.active_children():
                process.kill()
            self._pool.shutdown()
        self._pool = None

    def run(self, function, *arguments):
        limit = min(self._deadline - time.monotonic(), LONGEST_JOB)
        if limit <= 0:
            return NOT_RUN
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return Outcome(self._pool.submit(function, *arguments).result(limit))
        except TimeoutError:
            outcome = (
                NOT_RUN if limit < LONGEST_JOB else Outcome(error=f"still running after {limit} seconds")
            )
        except Exception as error:
            outcome = Outcome(None, "".join(traceback.format_exception_only(error)).strip(), type(error))
        self.__exit__()
        return outcome
