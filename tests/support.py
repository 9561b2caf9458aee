"""What lets one test body run on every device."""

import ctypes
import functools
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import lazyexpr as lx

_CREATION = {"empty", "zeros", "ones", "full", "arange", "linspace", "eye"}

IS_WINDOWS = sys.platform == "win32"


def not_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows {reason}")


needs_fork = not_on_windows("has no fork")


def let_others_write(path):
    if not IS_WINDOWS:
        path.chmod(0o666)
        return
    security, record, everybody, access_list = (
        ctypes.WinDLL("advapi32"),
        ctypes.c_void_p(),
        "D:(A;;FA;;;WD)",
        4,
    )
    security.ConvertStringSecurityDescriptorToSecurityDescriptorW(everybody, 1, ctypes.byref(record), None)
    assert security.SetFileSecurityW(str(path), access_list, record)


class Namespace:
    def __init__(self, device, is_simulated=False):
        self.device = device
        self.is_simulated = is_simulated

    def __getattr__(self, name):
        member = getattr(lx, name)
        return functools.partial(member, device=self.device) if name in _CREATION else member

    def asarray(self, x, *arguments, **options):
        """An ndarray is read where it lies, so that kernels meet its own layout and aliasing."""
        if self.device == "cpu" and isinstance(x, np.ndarray) and not arguments and not options:
            options["copy"] = False
        return lx.asarray(x, *arguments, **{"device": self.device, **options})

    def size(self, real, simulated):
        """A size for real hardware, or a smaller one for the interpreted GPU."""
        return simulated if self.is_simulated else real


@functools.cache
def has_real_gpu():
    """Asked of another process, since loading the real driver here would shut the stand-in out."""
    if os.environ.get("LAZYEXPR_TEST_GPU") == "standin" or not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")


def host(x):
    """The values of a tensor on any device, or of an ndarray, as an ndarray of their own."""
    return np.array(x.to_device("cpu") if isinstance(x, lx.Tensor) else x)
