"""The NVPTX target: a worker is a block of threads, each of which has a short vector of lanes."""

from lazyexpr.compiler.codegen.cuda.allowed import check_supported
from lazyexpr.compiler.codegen.cuda.loops import CudaLowering
from lazyexpr.compiler.codegen.cuda.routines import Routine
from lazyexpr.compiler.codegen.cuda.target import (
    ENTRY,
    PARAMETER_LIMIT,
    Assumptions,
    CudaTarget,
    argument_bytes,
)
from lazyexpr.compiler.ir.kernel import Kernel
from lazyexpr.compiler.ir.verifier import verify

__all__ = ["ENTRY", "PARAMETER_LIMIT", "Assumptions", "argument_bytes", "llvm_ir"]


def llvm_ir(kernel: Kernel, assumptions: Assumptions) -> str:
    """A module that defines ENTRY, which takes the sizes, the arguments and a range of tasks."""
    verify(kernel)
    target = CudaTarget(kernel, assumptions)
    if isinstance(kernel, Routine):
        kernel.emit(target)
    else:
        CudaLowering(target).run()
    target.shared.declare()
    source = str(target.builder.module)
    check_supported(source)
    return source
