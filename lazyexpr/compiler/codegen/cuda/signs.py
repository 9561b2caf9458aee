"""The sign of a NaN, which NumPy's `negative`, `abs`, `conj`, `copysign` and `signbit` treat as any other.

PTX's `neg`, `abs` and `cvt` do not: they give an unspecified NaN. So these operators work on the bits.
Inside a maths function that sign means nothing, and there the instructions stay, as they cost less.
"""

from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths import half
from lazyexpr.compiler.maths.elements import Element, from_parts, parts
from lazyexpr.compiler.maths.primitives import bits_of, copysign
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import F32, U16, U32, DType, kind_of

_HALF_SIGN = 0x8000


def matter(kernel: ir.Kernel) -> bool:
    names = {s.operator.name for s in ir.walk(kernel.body) if isinstance(s, ir.Apply)}
    return not names.isdisjoint({"negative", "abs", "fabs", "copysign", "signbit"})


def changed(name: str, dtype: DType, element: Element) -> Element | None:
    """The result of this operator, if all that it does is to change the signs of floats."""
    match name, kind_of(dtype), parts(element):
        case "negative", "f" | "c", values:
            return from_parts(*map(_flipped, values))
        case "conj", "c", (real, imaginary):
            return from_parts(real, _flipped(imaginary))
        case "abs" | "fabs", "f", (x,):
            return (bits_of(x) & ~_sign_bit(x)).view(x.dtype)
    return None


def widened(bits: Value) -> Value:
    """The float32 for the bits of a float16."""
    return copysign(half.widen(bits), (bits.to(U32) << 16).view(F32))


def narrowed(x: Value) -> Value:
    return half.narrow(x) & (_HALF_SIGN - 1) | (bits_of(x) >> 16).to(U16) & _HALF_SIGN


def _flipped(x: Value) -> Value:
    return (bits_of(x) ^ _sign_bit(x)).view(x.dtype)


def _sign_bit(x: Value) -> Value:
    """Hidden from LLVM, which would turn a known mask back into `neg` or `abs`."""
    move, register = f"mov.b{x.bits} $0, {1 << x.bits - 1:#x};", "r" if x.dtype == F32 else "l"
    return x.builder.emit(f'call i{x.bits} asm "{move}", "={register}"()', bits_of(x).dtype)
