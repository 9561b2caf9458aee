"""How the table declares derivatives, and the few that are too long for their entries.

A slope multiplies `g` by the partial derivative with respect to one operand. It is a function of
tensors that asks for what it needs by the names of its parameters, so that nothing else has to be
kept for it: `x`, or `x1` to `x3`, for the operands, `y` for the result and `m` for the functions.
"""

import math
from collections.abc import Callable
from typing import Any

# None stands for a slope that is zero wherever it exists.
Slope = Callable[..., Any] | None

OPERAND_PLACES = {"x": 0, "x1": 0, "x2": 1, "x3": 2}


def parameters(slope: Callable[..., Any]) -> tuple[str, ...]:
    return slope.__code__.co_varnames[: slope.__code__.co_argcount]


def same(g: Any) -> Any:
    return g


def _share(m: Any, g: Any, ties: Any, wins: Any) -> Any:
    return m.where(ties, g * 0.5, m.where(wins, g, 0))


def of_extremum(beats: Callable[[Any, Any], Any], nan_wins: bool) -> tuple[Slope, Slope]:
    """The chosen operand gets the gradient, and two equal ones get half each."""

    def first(m: Any, g: Any, x1: Any, x2: Any) -> Any:
        return _share(m, g, x1 == x2, beats(x1, x2) | m.isnan(x1 if nan_wins else x2))

    return first, lambda m, g, x1, x2: first(m, g, x2, x1)


def _past_upper_bound(m: Any, g: Any, x1: Any, x2: Any, x3: Any) -> Any:
    raised = m.maximum(x1, x2)
    return _share(m, g, raised == x3, ~(raised > x3))


# As for minimum(maximum(x1, x2), x3).
OF_CLIP: tuple[Slope, ...] = (
    lambda m, g, x1, x2, x3: _share(m, _past_upper_bound(m, g, x1, x2, x3), x1 == x2, ~(x1 < x2)),
    lambda m, g, x1, x2, x3: _share(m, _past_upper_bound(m, g, x1, x2, x3), x1 == x2, x1 < x2),
    lambda m, g, x1, x2, x3: g - _past_upper_bound(m, g, x1, x2, x3),
)

# A base of zero is replaced where it would make zero times infinity out of a slope of zero.
OF_POWER: tuple[Slope, ...] = (
    lambda m, g, x1, x2: g * x2 * m.where((x1 == 0) & (x2 == 0), 1, x1) ** (x2 - 1),
    lambda m, g, x1, y: g * y * m.log(m.where(x1 == 0, 1, x1)),
)


def of_logaddexp(m: Any, g: Any, x1: Any, x2: Any) -> Any:
    """With respect to `x1`. Equal infinities have no difference, and share the gradient."""
    return g * m.sigmoid(m.where(m.isinf(x1) & (x1 == x2), 0, x1 - x2))


def cosine(m: Any, side: Any, length: Any) -> Any:
    """side / length, and zero at the origin, as the slope of abs is."""
    return side / m.where(length == 0, 1, length)


def of_atan2(m: Any, g: Any, x1: Any, x2: Any) -> Any:
    """With respect to `x1`. The sum of squares could overflow."""
    length = m.hypot(x1, x2)
    return g * (x2 / length / length)


def normal_density(m: Any, x: Any) -> Any:
    return m.exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))


def weight_over(m: Any, weight: Any, x: Any) -> Any:
    """The slope of weight * log(x), which is flat if the weight is zero."""
    return weight / m.where((weight == 0) & (x == 0), 1, x)


_DIGAMMA_SHIFT = 10
_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)  # B(2k) / 2k, falling


def digamma(m: Any, x: Any) -> Any:
    """Reflected if x is negative, and moved up to where the asymptotic series serves."""
    wide = x.astype("float64")
    is_reflected = wide < 0
    z = m.where(is_reflected, 1 - wide, wide)
    far = z + _DIGAMMA_SHIFT
    series, inverse_square = 0.0, 1 / (far * far)
    for coefficient in _DIGAMMA_SERIES:
        series = (series + coefficient) * inverse_square
    value = m.log(far) - 0.5 / far - series - sum(1 / (z + k) for k in range(_DIGAMMA_SHIFT))
    angle = m.where(is_reflected, wide - m.rint(wide), 0.25) * math.pi
    return (value - m.where(is_reflected, math.pi / m.tan(angle), 0)).astype(x.dtype)
