"""Print the worst errors of the functions that have too many inputs to sweep.

    python -m scripts.sample_errors [--seeds N] [function ...]

The operands and the references are those of the tests, drawn with more seeds. An error that breaks
a guarantee is printed with its operands, and makes the exit status 1.
"""

import argparse
import sys

import numpy as np

from tests import complex_errors, real_errors
from tests.ulp import worst

DTYPES = [np.dtype(name) for name in ("float32", "float64", "complex64", "complex128")]
COMPLEX = [*complex_errors.UNARY, *complex_errors.BINARY]
FUNCTIONS = list(dict.fromkeys([*real_errors.UNARY, *real_errors.BINARY, *COMPLEX]))


def is_sampled(name: str, dtype: np.dtype) -> bool:
    if dtype.kind == "c":
        return name in COMPLEX
    return name in real_errors.BINARY or (name in real_errors.UNARY and dtype == np.float64)


def measured(name: str, dtype: np.dtype, seeds: int) -> tuple[str, bool]:
    """A cell of the table, and whether it keeps the guarantee."""
    suite = complex_errors if dtype.kind == "c" else real_errors
    found = (worst(*each) for seed in range(seeds) for each in suite.measurements(name, dtype.type, seed))
    error, where = max(found, key=lambda pair: pair[0])
    is_kept = error <= suite.bound(name)
    return f"{error:.2f}" + ("" if is_kept else f" at {where}"), is_kept


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("functions", nargs="*", default=FUNCTIONS, help="all by default")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.functions) - set(FUNCTIONS):
        parser.error(f"cannot sample {', '.join(sorted(unknown))}: choose from {', '.join(FUNCTIONS)}")

    np.seterr(all="ignore")
    print("| Function |", *(f"{dtype} |" for dtype in DTYPES))
    print("|---" * (len(DTYPES) + 1) + "|")
    is_broken = False
    for name in arguments.functions:
        cells = [measured(name, t, arguments.seeds) if is_sampled(name, t) else ("", True) for t in DTYPES]
        print(f"| `{name}` |", *(f"{text} |" for text, _ in cells), flush=True)
        is_broken |= not all(is_kept for _, is_kept in cells)
    return is_broken


if __name__ == "__main__":
    sys.exit(main())
