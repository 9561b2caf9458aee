"""Kernels as PTX. Nothing here needs a GPU or a driver."""

import re
from collections.abc import Sequence

from lazyexpr.compiler.codegen import cuda
from lazyexpr.compiler.ir.kernel import Kernel
from lazyexpr.compiler.plan.cuda_addressing import Addressing
from lazyexpr.compiler.plan.steps import Launch
from lazyexpr.counters import totals
from lazyexpr.runtime import disk_cache, jit, sources
from lazyexpr.runtime.cuda.driver import OLDEST_ARCH

_ARCHS = (OLDEST_ARCH, 80, 90)  # the driver compiles PTX for any later GPU


def arch_number(arch: str) -> int:
    match = re.fullmatch(r"sm_(\d+)[af]?", arch) if isinstance(arch, str) else None
    if not match or int(match[1]) < OLDEST_ARCH:
        raise ValueError(f"arch must be 'sm_{OLDEST_ARCH}' or later, such as 'sm_90', not {arch!r}")
    return int(match[1])


def machine(arch: int) -> jit.Machine:
    return jit.Machine("nvptx64-nvidia-cuda", f"sm_{max(known for known in _ARCHS if known <= arch)}", "")


def assumptions(addressing: Addressing, aligned: tuple[bool, ...]) -> cuda.Assumptions:
    runs = (run for run, is_aligned in zip(addressing.runs, aligned, strict=True) if is_aligned)
    return cuda.Assumptions(addressing.fits_32_bits, frozenset((run.access, run.alignment) for run in runs))


def llvm_ir(leaves: Sequence[int], launch: Launch) -> str:
    """The variant for leaves at these addresses. All other memory is ours, and so aligned."""
    addressing = Addressing(launch)
    pointers = [leaves[slot] if slot < len(leaves) else 0 for slot in launch.slots]
    aligned = addressing.aligned(dict(enumerate(pointers)))
    return cuda.llvm_ir(launch.kernel, assumptions(addressing, aligned))


def compiled(kernel: Kernel, assumed: cuda.Assumptions, arch: int) -> bytes:
    def compile_now() -> bytes:
        totals.compiles += 1
        return jit.assembly(cuda.llvm_ir(kernel, assumed), machine(arch)).encode()

    variant = kernel.digest, assumed.fits_32_bits, sorted(map(repr, assumed.alignments))
    return disk_cache.cached(
        f"{jit.version()} {machine(arch)} {sources.fingerprint()} {variant}", compile_now
    )
