"""Kernels as callable machine code.

Each has two builds, which give the same bits. The quick one takes a fraction of the time to compile and
runs first. The tuned one is compiled on another thread once the kernel is hot, and then takes over.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from lazyexpr import locks
from lazyexpr.compiler.codegen.cpu.target import ENTRY, InstructionSet
from lazyexpr.compiler.ir.kernel import Kernel
from lazyexpr.counters import spends, totals
from lazyexpr.runtime import disk_cache, interrupts, jit, sources

# In the units of Operator.cost.
_WORTH_WAITING = 1 << 28  # for each thread: a quick build would lose more in one launch than it saves
_WORTH_WAITING_AGAIN = 1 << 22  # likewise, if it repeats: such launches leave a tuner no core of its own
_HOT = 1 << 23  # over two launches or more
_LEAST_WORK = 1 << 11  # that a launch counts for

_MOST_TUNERS = 8  # threads, which take turns

forced = os.environ.get("LAZYEXPR_BUILD", "")
if forced not in ("", "quick", "tuned"):
    raise ValueError(f"LAZYEXPR_BUILD must be quick or tuned, not {forced!r}")

_tuners: list[threading.Thread] = []


class Build(NamedTuple):
    call: Any  # takes two bytes objects; declared parameter types would double the cost of a call
    address: int  # valid while `call` lives

    @classmethod
    def of(cls, loaded: jit.Library) -> "Build":
        return cls(loaded.function(ENTRY, None), loaded.address(ENTRY))


@functools.cache
def instructions() -> InstructionSet:
    host = jit.host()
    return InstructionSet.of(host.triple, host.features)


def _key(name: str, is_quick: bool) -> str:
    return f"{jit.version()}\n{jit.host()}\n{sources.fingerprint()}\n{name}\n{is_quick}"


@spends("compiling")
def library(name: str, write: Callable[[], str], is_quick: bool) -> jit.Library:
    """`name` must tell this code from all else that the package can write."""
    return jit.Library(disk_cache.cached(_key(name, is_quick), lambda: jit.object_code(write(), is_quick)))


class Compiled:
    """The builds of one kernel. Its callers take turns, under the engine's lock."""

    def __init__(self, kernel: Kernel, is_stoppable: bool = False) -> None:
        self.final: Build | None = None  # which a launch can use without asking `for_launch`
        self._kernel = kernel
        self._is_stoppable = is_stoppable
        self._name = f"{kernel.digest} {instructions()} {is_stoppable}"
        self._quick: Build | None = None
        self._work = 0
        self._tuner: threading.Thread | None = None
        self._tuned_code: bytes | None = None

    def prepare(self, work: int, threads: int) -> None:
        """Have a build that suits such a launch."""
        if self.final:
            return
        if forced or work >= _WORTH_WAITING * threads:
            self._finish()
        elif not self._quick:
            self._begin()

    def for_launch(self, work: int, threads: int) -> Build:
        """The best build so far, once `prepare` has been called."""
        if self.final:
            return self.final
        if self._tuner:
            if self._tuned_code or not self._tuner.is_alive():  # a forked child has lost the thread
                self._finish()
        else:
            is_repeated = self._work > 0
            self._work += max(work, _LEAST_WORK)
            if is_repeated and work >= _WORTH_WAITING_AGAIN * threads:
                self._finish()
            elif is_repeated and self._work >= _HOT:
                self._start_tuner()
        build = self.final or self._quick
        assert build
        return build

    @spends("compiling")
    def _begin(self) -> None:
        if code := disk_cache.read("kernels", _key(self._name, False)):
            self.final = Build.of(jit.Library(code))
        else:
            self._quick = Build.of(self._library(is_quick=True))

    @spends("compiling")
    def _finish(self) -> None:
        code = self._tuned_code
        self.final = Build.of(jit.Library(code) if code else self._library(is_quick=forced == "quick"))
        self._quick = self._tuner = self._tuned_code = None

    def _library(self, is_quick: bool) -> jit.Library:
        return library(self._name, functools.partial(self._source, is_quick), is_quick)

    def _source(self, is_quick: bool) -> str:
        from lazyexpr.compiler.codegen.cpu import (
            builds,  # a process that finds all its kernels never imports this
        )

        if self._quick:
            totals.tunings += 1
        else:
            totals.compiles += 1
        return builds.llvm_ir(self._kernel, instructions(), is_quick, self._is_stoppable)

    @spends("compiling")
    def _start_tuner(self) -> None:
        _tuners[:] = [tuner for tuner in _tuners if tuner.is_alive()]
        if len(_tuners) >= _MOST_TUNERS:
            return
        if not threading.main_thread().is_alive():  # new threads could keep the process from ending
            self._finish()
            return
        key, emit = _key(self._name, False), jit.emitter(self._source(is_quick=False))

        def tune() -> None:
            self._tuned_code = code = emit()
            with locks.tuner:  # a fork must not find the file half written
                disk_cache.write("kernels", key, code)

        # No daemon, so that the next process finds this build.
        tuner = threading.Thread(target=tune, name="lazyexpr tuner", daemon=False)
        with interrupts.Deferred():
            try:
                tuner.start()
            except RuntimeError:  # the system has no thread to spare
                tune()
            self._tuner = tuner
            _tuners.append(tuner)


compiled = functools.lru_cache(maxsize=1024)(Compiled)
