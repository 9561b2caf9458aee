"""Linux, macOS and their like."""

import _signal  # type: ignore[import-not-found]  # `signal` takes a millisecond to import
import ctypes
import errno
import fcntl
import mmap
import os
import stat
import sys
from ctypes import c_size_t, c_void_p
from typing import Any

from lazyexpr.system import cgroups

assert sys.platform != "win32"  # elsewhere the type checker stops here

_libc = ctypes.CDLL(None, use_errno=True)
_libc.calloc.restype = c_void_p
_sigaction = ctypes.PyDLL(None).sigaction

_Record = ctypes.c_uint64 * 32  # room for any system's struct sigaction or pthread_attr_t
_MS_SYNC = 16 if sys.platform == "darwin" else 4

CATCHABLE_SIGNALS: list[int] = sorted(_signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP})

at_fork = os.register_at_fork


def cpu_count() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *cgroups.cpu_limits()])


def memory_bytes() -> int:
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *cgroups.memory_limits()])


def symbols() -> dict[str, Any]:
    """The functions that generated code calls, by its names for them."""
    return {
        "system_lock": _libc.pthread_mutex_lock,
        "system_unlock": _libc.pthread_mutex_unlock,
        "system_wait": _libc.pthread_cond_wait,
        "system_wake_all": _libc.pthread_cond_broadcast,
        "system_yield": _libc.sched_yield,
    }


def zeroed_memory(nbytes: int) -> int | None:
    """The address of memory that Python knows nothing of, if there is that much."""
    address: int | None = _libc.calloc(c_size_t(nbytes), c_size_t(1))
    return address


def prepare_waiting(mutex: int, condition: int) -> None:
    """Make a mutex and a condition variable at these addresses, each of which has 128 bytes."""
    _libc.pthread_mutex_init(c_void_p(mutex), None)
    _libc.pthread_cond_init(c_void_p(condition), None)


def start_thread(function: int, argument: int, stack_bytes: int) -> int:
    """Run machine code on a thread that Python knows nothing of. Returns the system's handle for it."""
    thread, attributes = c_void_p(), _Record()
    _libc.pthread_attr_init(attributes)
    _libc.pthread_attr_setstacksize(attributes, c_size_t(stack_bytes))
    error = _libc.pthread_create(ctypes.byref(thread), attributes, c_void_p(function), c_void_p(argument))
    _libc.pthread_attr_destroy(attributes)
    if error:
        raise OSError(error, os.strerror(error))
    return thread.value or 0


def signal_action(number: int) -> object:
    """The signal's flags and its handler in C, which `signal.signal` would overwrite."""
    action = _Record()
    _sigaction(number, None, action)
    return action


def restore_signal_action(number: int, action: object) -> None:
    _sigaction(number, action, None)


def cache_home() -> str:
    """The folder for this user's caches."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual)


def is_private(descriptor: int) -> bool:
    """Whether the file is this user's, and no other may write it."""
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def file_status(path: str) -> os.stat_result:
    """With the device and the inode, which tell whether two files are one."""
    return os.stat(path)


def changed_at(status: os.stat_result) -> int:
    """When the file last changed, as `time.time_ns` counts. Installers backdate `st_mtime`."""
    return status.st_ctime_ns


def make_private(descriptor: int) -> None:
    os.fchmod(descriptor, stat.S_IRUSR | stat.S_IWUSR)


def make_alike(new: int, old: int) -> bool:
    """Give a file another's owner, mode and attributes. Returns whether it can take that one's place."""
    status = os.fstat(old)
    os.fchown(new, status.st_uid, status.st_gid)
    os.fchmod(new, stat.S_IMODE(status.st_mode))
    if sys.platform == "darwin":  # whose Python cannot list attributes
        access_list, attributes = 1, 4
        return not _libc.fcopyfile(old, new, None, access_list | attributes)
    return _attributes(new) == _attributes(old)


def _attributes(descriptor: int) -> dict[str, bytes]:
    """The extended ones, among which are access control lists."""
    if sys.platform != "linux":
        return {}
    try:
        names = os.listxattr(descriptor)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(descriptor, name) for name in names}


def sync_file(descriptor: int) -> None:
    """Wait until the file is on the disk."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where that leaves it in the drive's cache, and a rename may overtake it
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # as on a network
                raise


def sync_map(start: int, stop: int) -> None:
    """Wait until the changes to a range of mapped memory are on the disk."""
    start -= start % mmap.PAGESIZE
    failed = _libc.msync(c_void_p(start), c_size_t(stop - start), _MS_SYNC)
    if failed and (error := ctypes.get_errno()) != errno.ENOMEM:  # which only says that the range has holes
        raise OSError(error, os.strerror(error))
