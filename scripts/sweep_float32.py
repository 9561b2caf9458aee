"""Run every float32 through each one-argument maths function, and print a table of the worst errors.

    python -m scripts.sweep_float32 [--device cuda] [function ...]

The true values come from NumPy and SciPy in float64, or on a GPU from CuPy. Most results are the true
value correctly rounded, which one comparison of bits shows, so only the others are measured.
The exit status is 1 if any function breaks its guarantee.
"""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import lazyexpr as lx

Array = Any  # NumPy's or CuPy's

# fmt: off
FUNCTIONS = [
    "sqrt", "cbrt", "reciprocal", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "erf", "sigmoid",
    "erfc", "ndtr", "ndtri", "logit", "gammaln",
]
# For these one true value serves both x and -x, and the true values take most of the time.
ODD = {"cbrt", "reciprocal", "sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh", "arctanh", "erf"}
EVEN = {"cos", "cosh"}
# fmt: on
CORRECTLY_ROUNDED = {"sqrt", "reciprocal"}
SIGN_BIT = 1 << 31
EXPONENT_BITS_OF_FLOAT64 = np.uint64(0x7FF << 52)


class Oracle(NamedTuple):
    """The library that makes the inputs and judges the results."""

    xp: ModuleType
    special: ModuleType
    widen: Callable[[Array], Array]
    narrow: Callable[[Array], Array]
    chunk: int

    def true_values(self, name: str, x: Array) -> Array:
        """For a run of neighbouring floats, in which a function with equal ends is constant, or has poles.

        That skips the slowest calls, which are those that overflow or leave the function's domain.
        """
        function = getattr(self.xp, name, None) or getattr(self.special, name.replace("sigmoid", "expit"))
        first, last = function(self.widen(x[[0, -1]])).tolist()
        if (first == last and name != "gammaln") or (math.isnan(first) and math.isnan(last)):
            return self.xp.full(x.size, first)
        return function(self.widen(x))


def cpu_oracle() -> Oracle:
    import scipy.special

    widen, narrow = lambda x: x.astype(np.float64), lambda x: x.astype(np.float32)
    return Oracle(np, scipy.special, widen, narrow, chunk=1 << 16)


def cuda_oracle() -> Oracle:
    import cupy
    import cupyx.scipy.special

    # CuPy flushes float32 subnormals to zero, even in a cast, so these name their instructions.
    widen = cupy.ElementwiseKernel(
        "float32 x", "float64 y", 'asm("cvt.f64.f32 %0, %1;" : "=d"(y) : "f"(x))', "widen"
    )
    narrow = cupy.ElementwiseKernel(
        "float64 x", "float32 y", 'asm("cvt.rn.f32.f64 %0, %1;" : "=f"(y) : "d"(x))', "narrow"
    )
    return Oracle(cupy, cupyx.scipy.special, widen, narrow, chunk=1 << 26)


@dataclass
class Tally:
    """What one function got wrong."""

    inputs: int = 0
    misrounded: int = 0
    worst: float = 0.0  # in ulps of the true value, among the misrounded
    worst_at: float = 0.0
    wrong_specials: int = 0  # a NaN, an infinity or a sign on one side only, or a true zero missed
    special_at: float = 0.0

    def add(self, oracle: Oracle, x: Array, got: Array, true: Array) -> None:
        xp, nearest = oracle.xp, oracle.narrow(true)
        differs = got.view(np.uint32) != nearest.view(np.uint32)
        wrong = xp.flatnonzero(differs & ~(xp.isnan(got) & xp.isnan(nearest)))
        self.inputs += x.size
        self.misrounded += wrong.size
        if not wrong.size:
            return

        def input_at(position: Array) -> float:
            return float(oracle.widen(x[wrong])[int(position)])

        got, true = oracle.widen(got[wrong]), true[wrong]
        special = ~(xp.isfinite(got) & xp.isfinite(nearest[wrong]))
        special |= (xp.signbit(got) != xp.signbit(true)) | (true == 0)
        binade = (true.view(np.uint64) & EXPONENT_BITS_OF_FLOAT64).view(np.float64)
        error = abs(got - true) / xp.maximum(binade, 2.0**-126)
        if count := int(xp.count_nonzero(special)):
            self.wrong_specials += count
            self.special_at = input_at(special.argmax())
            error = xp.where(special, 0.0, error)
        if (worst := float(error.max()) * 2**23) > self.worst:
            self.worst, self.worst_at = worst, input_at(error.argmax())

    def keeps_guarantee(self, name: str) -> bool:
        return not self.wrong_specials and self.worst <= (0 if name in CORRECTLY_ROUNDED else 2)

    def row(self, name: str) -> str:
        worst = f"{self.worst:.3f} | {np.float32(self.worst_at)!s}" if self.worst else "0.5 | "
        specials = f"{self.wrong_specials}, as at {self.special_at!r}" if self.wrong_specials else "0"
        return f"| `{name}` | {worst} | {self.misrounded / self.inputs:.2%} | {specials} |"


def sweep(name: str, oracle: Oracle, magnitudes: range = range(SIGN_BIT)) -> Tally:
    """Judge the function on each of these bit patterns, with either sign."""
    xp, function, tally = oracle.xp, getattr(lx, name), Tally()
    offsets = xp.arange(oracle.chunk, dtype=np.uint32)
    for start in magnitudes[:: oracle.chunk]:
        for sign in (0, SIGN_BIT):
            x = (offsets[: magnitudes.stop - start] + np.uint32(sign + start)).view(np.float32)
            if not sign or name not in ODD | EVEN:
                true = oracle.true_values(name, x)
            elif name in ODD:
                true = -true
            tally.add(oracle, x, xp.from_dlpack(function(lx.asarray(x))), true)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("functions", nargs="*", default=FUNCTIONS, help="NumPy's names; all by default")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    if unknown := set(arguments.functions) - set(FUNCTIONS):
        parser.error(f"cannot sweep {', '.join(sorted(unknown))}: choose from {', '.join(FUNCTIONS)}")

    oracle = cuda_oracle() if arguments.device == "cuda" else cpu_oracle()
    lx.set_num_threads(1)  # a chunk stays in one core's cache
    np.seterr(all="ignore")
    print("| Function | Worst error (ulp) | At | Not correctly rounded | Wrong special values |")
    print("|---|---|---|---|---|")
    broken = []
    for name in arguments.functions:
        tally = sweep(name, oracle)
        print(tally.row(name), flush=True)
        if not tally.keeps_guarantee(name):
            broken.append(name)
    if broken:
        print("Outside the guarantee:", *broken, file=sys.stderr)
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
