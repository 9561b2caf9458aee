"""Windows. Each name is described in `posix`."""

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from lazyexpr.system import windows_access

assert sys.platform == "win32"  # elsewhere the type checker stops here

# Not `ctypes.windll`, whose functions and their declared types are shared with every other library.
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_libc = ctypes.PyDLL("ucrtbase")
_kernel.CreateThread.restype = _libc.calloc.restype = _libc.signal.restype = c_void_p

_THIS_PROCESS = c_void_p(-1)
_STACK_SIZE_PARAM_IS_A_RESERVATION = 0x10000
_SIG_GET = c_void_p(2)

CATCHABLE_SIGNALS: list[int] = sorted(_signal.valid_signals())

is_private = windows_access.is_private


def at_fork(**hooks: Callable[[], object]) -> None:
    """There is no fork."""


def cpu_count() -> int:
    """A mask describes one group of 64 processors at most, so it counts only if it leaves some out."""
    allowed, present = c_size_t(), c_size_t()
    _kernel.GetProcessAffinityMask(_THIS_PROCESS, byref(allowed), byref(present))
    return (allowed.value.bit_count() if allowed.value != present.value else os.cpu_count()) or 1


def memory_bytes() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, and then the physical memory
    if not _kernel.GlobalMemoryStatusEx(status):
        raise ctypes.WinError(ctypes.get_last_error())
    return int(status[1])


def symbols() -> dict[str, Any]:
    return {
        "system_lock": _kernel.AcquireSRWLockExclusive,
        "system_unlock": _kernel.ReleaseSRWLockExclusive,
        "system_wait": _kernel.SleepConditionVariableSRW,
        "system_wake_all": _kernel.WakeAllConditionVariable,
        "system_yield": _kernel.SwitchToThread,
        # The stack grows a page at a time, so LLVM has this touch each page of a larger frame.
        "__chkstk": ctypes.WinDLL("ntdll")["__chkstk"],
    }


def zeroed_memory(nbytes: int) -> int | None:
    address: int | None = _libc.calloc(c_size_t(nbytes), c_size_t(1))
    return address


def prepare_waiting(mutex: int, condition: int) -> None:
    _kernel.InitializeSRWLock(c_void_p(mutex))
    _kernel.InitializeConditionVariable(c_void_p(condition))


def start_thread(function: int, argument: int, stack_bytes: int) -> int:
    flags = _STACK_SIZE_PARAM_IS_A_RESERVATION
    thread = _kernel.CreateThread(
        None, c_size_t(stack_bytes), c_void_p(function), c_void_p(argument), flags, None
    )
    if not thread:
        raise ctypes.WinError(ctypes.get_last_error())
    return int(thread)


def signal_action(number: int) -> object:
    return c_void_p(_libc.signal(number, _SIG_GET))


def restore_signal_action(number: int, action: object) -> None:
    if action:  # a signal that was being delivered showed the default action, which ends the process
        _libc.signal(number, action)


def cache_home() -> str:
    return os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")


def file_status(path: str) -> os.stat_result:
    """For a file that is in use, `os.stat` may fall back on its folder's entry, which has no inode."""
    with open(path, "rb") as file:
        return os.fstat(file.fileno())


def changed_at(status: os.stat_result) -> int:
    """`st_ctime` is when the file was made, and an edit leaves it alone."""
    return max(status.st_ctime_ns, status.st_mtime_ns)


def make_private(descriptor: int) -> None:
    """A new file has the access list of its folder."""


def make_alike(new: int, old: int) -> bool:
    """A rename would lose the access list and the named streams, and fails while the file is open."""
    return False


def sync_file(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_map(start: int, stop: int) -> None:
    if not _kernel.FlushViewOfFile(c_void_p(start), c_size_t(stop - start)):
        raise ctypes.WinError(ctypes.get_last_error())
