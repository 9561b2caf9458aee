"""Complex functions: accuracy against mpmath, and special values and branch cuts against NumPy."""

import numpy as np
import pytest

from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import C64, C128
from tests.compiler.test_operators import (
    assert_identical,
    combinations,
    compiled_and_quiet,  # noqa: F401
    compute,
    edge_values,
)
from tests.complex_errors import BINARY, UNARY, bound, errors, measurements
from tests.ulp import assert_within

both_precisions = pytest.mark.parametrize("dtype", [C64, C128], ids=str)


@both_precisions
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_accuracy_over_the_whole_range(name, dtype):
    for measurement in measurements(name, dtype):
        assert_within(bound(name), *measurement)


@pytest.mark.parametrize(
    ("name", "z"),
    [("tan", 1.515523371791971 + 0.5768947332258725j), ("expm1", 1.0232419196474087 + 0.10974279957340483j)],
)
def test_accuracy_where_rounding_errors_line_up(name, z):
    assert_within(bound(name), *errors(name, np.array([z])))


@both_precisions
def test_whole_powers_of_gaussian_integers_are_exact(dtype):
    operands = combinations(np.array([1j, -1, 2 - 1j, -3 + 2j, 2], dtype), np.arange(9).astype(dtype))
    assert_identical(*compute([("pow", operands)]), np.power(*operands), "pow", operands, signed_zeros=False)


@both_precisions
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_special_values_and_the_sides_of_branch_cuts(name, dtype):
    operator = OPERATORS[name]
    operands = combinations(*[edge_values(dtype)] * operator.arity)
    (got,), want = compute([(name, operands)]), operator.reference(*operands)
    assert got.dtype == want.dtype
    # NumPy's answers depend on its C library here: C leaves this sign open, and C17 changed this value.
    if name in ("asin", "asinh"):
        for ours, theirs in ((got.real, want.real), (got.imag, want.imag)):
            np.copysign(theirs, ours, out=theirs, where=np.isnan(want) & np.isinf(theirs))
    elif name == "acosh":
        want.imag[(operands[0].real == 0) & np.isnan(operands[0].imag)] = np.pi / 2
    signed = ~np.isnan(want)  # C leaves the sign of a zero open beside a NaN
    tolerance = 32 * np.finfo(dtype).eps * abs(np.nan_to_num(want, posinf=0, neginf=0))
    for ours, theirs in ((got.real, want.real), (got.imag, want.imag)):
        agree = (ours == theirs) | (abs(ours - theirs) <= tolerance) | np.isnan(ours) & np.isnan(theirs)
        agree &= ~(signed & (ours == 0) & (theirs == 0)) | (np.signbit(ours) == np.signbit(theirs))
        assert agree.all(), [x[~agree][:6] for x in (*operands, got, want)]
