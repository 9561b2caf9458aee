"""What the stand-in raises. Each error carries the status that the driver reports for it."""


class DriverError(Exception):
    """`status` names a CUresult, without its CUDA_ERROR_ prefix."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class PtxError(DriverError):
    """PTX that is malformed, or whose result the interpreter cannot give exactly."""

    def __init__(self, message):
        super().__init__("INVALID_PTX", message)


class KernelFault(DriverError):
    """Something that a running kernel must not do. `kind` is one of the keys of STATUSES."""

    def __init__(self, kind, message):
        super().__init__(STATUSES[kind], f"{kind}: {message}")
        self.kind = kind


class ThreadFault(Exception):
    """A fault of the active thread at `position`. The scheduler adds where it was, giving a KernelFault."""

    def __init__(self, kind, position, detail):
        super().__init__(detail)
        self.kind, self.position = kind, int(position)


STATUSES = {
    "out of bounds": "ILLEGAL_ADDRESS",
    "use after free": "ILLEGAL_ADDRESS",
    "use before allocation": "ILLEGAL_ADDRESS",
    "wrong device": "ILLEGAL_ADDRESS",
    "wrong space": "INVALID_ADDRESS_SPACE",
    "read-only": "ILLEGAL_ADDRESS",
    "misaligned": "MISALIGNED_ADDRESS",
    "uninitialised": "LAUNCH_FAILED",
    "race": "LAUNCH_FAILED",
    "divergent barrier": "LAUNCH_FAILED",
    "divergent warp": "LAUNCH_FAILED",
    "division by zero": "LAUNCH_FAILED",
    "trap": "LAUNCH_FAILED",
    "deadlock": "LAUNCH_TIMEOUT",
    "endless loop": "LAUNCH_TIMEOUT",
    "watchdog": "LAUNCH_TIMEOUT",
}
