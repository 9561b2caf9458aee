"""The limits that Linux's control groups, of either version, put on this process.

A container sees all the cores and memory of its host, and is throttled or killed if it uses them. Each group
from the process's own up to the root may set a limit, and all of them hold. Other systems give none.
"""

import os
import re
from collections.abc import Iterator

_PROCESS = "/proc/self"


def cpu_limits() -> Iterator[int]:
    """In CPUs, rounded up, so that none of a quota goes unused."""
    for folder in _groups("cpu"):
        match _words(folder, "cpu.max") or _words(folder, "cpu.cfs_quota_us") + _words(
            folder, "cpu.cfs_period_us"
        ):
            case [quota, period] if _is_limit(quota) and _is_limit(period):
                yield -(-int(quota) // int(period))


def memory_limits() -> Iterator[int]:
    """In bytes. Above `memory.high` a process lives, but is throttled."""
    for folder in _groups("memory"):
        found = [
            word for name in ("max", "high", "limit_in_bytes") for word in _words(folder, f"memory.{name}")
        ]
        # In version 1, this also tells of the groups above the container's, which it cannot see.
        found += re.findall(r"^hierarchical_memory_limit (\d+)", _text(folder, "memory.stat"), re.MULTILINE)
        yield from map(int, filter(_is_limit, found))


def _is_limit(word: str) -> bool:
    """No limit is spelled "max" or "-1"."""
    return word.isdecimal() and int(word) > 0


def _groups(controller: str) -> Iterator[str]:
    """The folders of the process's group and of those above it."""
    memberships = re.findall(r"^\d+:([^:\n]*):(.*)", _text(_PROCESS, "cgroup"), re.MULTILINE)
    groups = {name: group for names, group in memberships for name in names.split(",")}
    is_version_1 = controller in groups  # a system may have both, and a controller belongs to one
    if (group := groups.get(controller if is_version_1 else "")) is None:
        return
    path = _steps(group)
    for root, folder, kind, options in _mounts():
        is_its = kind == "cgroup" and controller in options if is_version_1 else kind == "cgroup2"
        below = path[len(root) :]
        if is_its and path[: len(root)] == root and ".." not in below:
            yield from (os.path.join(folder, *below[:depth]) for depth in range(len(below) + 1))


def _mounts() -> Iterator[tuple[list[str], str, str, list[str]]]:
    """Which group each shows, in which folder, with the kind and the options of its file system."""
    lines = (line for line in _text(_PROCESS, "mountinfo").split("\n") if " - cgroup" in line)
    for fields in (line.split(" ") for line in lines):
        root, folder = (
            re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), each) for each in fields[3:5]
        )
        yield _steps(root), folder, fields[fields.index("-", 6) + 1], fields[-1].split(",")


def _steps(path: str) -> list[str]:
    return [step for step in path.split("/") if step]


def _words(folder: str, name: str) -> list[str]:
    return _text(folder, name).split()


def _text(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
