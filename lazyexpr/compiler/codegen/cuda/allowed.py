"""What may reach LLVM's NVPTX backend.

It ends the process on a call that it cannot select, and it turns some operations into
approximations without a word. So anything that is not known to compile exactly is refused here.
"""

import re

_NUMBERS = r"(\.(v\d+)?[fi]\d+)+"
_EXACT = (
    "abs arithmetic.fence bswap ceil copysign ctlz ctpop cttz fabs floor fma fptosi.sat fptoui.sat fshl fshr "
    "rint roundeven smax smin sqrt trunc umax umin vector.reduce.or"
)
_NVVM = (
    "read.ptx.sreg.tid.x read.ptx.sreg.ctaid.x read.ptx.sreg.nctaid.x barrier.cta.sync.aligned.all "
    "barrier.cta.red.or.aligned.all shfl.sync.bfly.i32 shfl.sync.idx.i32 shfl.sync.up.i32 vote.any.sync "
    "vote.ballot.sync"
)
_FUNCTION = re.compile(
    r"llvm\.(({}){}|nvvm\.({}))".format(
        "|".join(map(re.escape, _EXACT.split())), _NUMBERS, "|".join(map(re.escape, _NVVM.split()))
    )
)
_DECLARATION = re.compile(r"^declare [^@]*@([^(]+)", re.MULTILINE)
_INEXACT = re.compile(r"= (frem|atomicrmw f\w+) ")


def check_supported(source: str) -> None:
    unknown = [name for name in _DECLARATION.findall(source) if not _FUNCTION.fullmatch(name)]
    if refused := unknown + _INEXACT.findall(source):
        raise NotImplementedError(f"{', '.join(refused)} has no GPU form: move the operands with to_device()")
