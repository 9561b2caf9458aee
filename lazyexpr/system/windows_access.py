"""Who may write a file on Windows, read from its security descriptor. An account is the bytes of its SID."""

import ctypes
import functools
import msvcrt
import struct
import sys
from collections.abc import Callable, Iterator
from ctypes import byref, c_uint32, c_void_p

assert sys.platform == "win32"  # elsewhere the type checker stops here

_security = ctypes.WinDLL("advapi32", use_last_error=True)

_THIS_TOKEN = c_void_p(-4)
_TOKEN_USER, _TOKEN_OWNER = 1, 4
_OWNER_AND_ACCESS_LIST = 1 | 4
_ALLOWS, _DENIES = 0, 1  # kinds of entry
# The data, its end, the access list and the owner, and the generic rights that hold those.
_WRITING = 0x2 | 0x4 | 0x40000 | 0x80000 | 0x10000000 | 0x40000000


def _account(authority: int, *parts: int) -> bytes:
    return bytes([1, len(parts)]) + authority.to_bytes(6, "big") + struct.pack(f"<{len(parts)}I", *parts)


# The system and the administrators, who can write any file, and "whoever owns it".
_TRUSTED = {_account(5, 18), _account(5, 32, 544), _account(3, 4)}


def is_private(descriptor: int) -> bool:
    handle = c_void_p(msvcrt.get_osfhandle(descriptor))
    record = _answer(_security.GetKernelObjectSecurity, handle, _OWNER_AND_ACCESS_LIST).raw
    owner, access_list = struct.unpack_from("<4xI8xI", record)
    if not (owner and access_list):  # which lets everybody do everything
        return False
    ours = _own_accounts()
    return _account_at(record, owner) in ours and set(_writers(record, access_list)) <= ours | _TRUSTED


def _writers(record: bytes, access_list: int) -> Iterator[bytes | None]:
    """None stands for an entry of a kind that is not understood."""
    (count,), entry = struct.unpack_from("<4xH", record, access_list), access_list + 8
    for _ in range(count):
        kind, nbytes, rights = struct.unpack_from("<BxHI", record, entry)
        if kind != _DENIES and rights & _WRITING:
            yield _account_at(record, entry + 8) if kind == _ALLOWS else None
        entry += nbytes


@functools.cache
def _own_accounts() -> set[bytes]:
    """The user, and the owner of the files that this process makes, which may be the administrators."""
    answers = [
        _answer(_security.GetTokenInformation, _THIS_TOKEN, kind) for kind in (_TOKEN_USER, _TOKEN_OWNER)
    ]
    # Each begins with a pointer into itself.
    return {
        _account_at(each.raw, struct.unpack_from("P", each)[0] - ctypes.addressof(each)) for each in answers
    }


def _account_at(record: bytes, start: int) -> bytes:
    return record[start : start + 8 + 4 * record[start + 1]]


def _answer(function: Callable[..., int], handle: c_void_p, question: int) -> ctypes.Array[ctypes.c_char]:
    """Asked with no room, such a function says how much it needs."""
    nbytes = c_uint32()
    function(handle, question, None, 0, byref(nbytes))
    answer = ctypes.create_string_buffer(nbytes.value)
    if not function(handle, question, answer, nbytes, byref(nbytes)):
        raise ctypes.WinError(ctypes.get_last_error())
    return answer
