"""The entries of the operator table that NumPy lacks and `scipy.special` has, under SciPy's names."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyexpr.compiler.maths import log_gamma, special
from lazyexpr.compiler.operators import promotion, references, slopes
from lazyexpr.compiler.operators.declaration import declare
from lazyexpr.compiler.operators.operator import Lowering, Operator
from lazyexpr.compiler.operators.slopes import Slope


def _real(
    names: str, reference: Callable[..., Any], summary: str, lowering: Lowering, cost: int, *slopes: Slope
) -> Operator:
    types = promotion.real_only(names.split()[0], promotion.like(np.exp if len(slopes) == 1 else np.hypot))
    return declare(
        names, reference, summary, {"f": lowering}, cost=cost, arity=len(slopes), types=types, slopes=slopes
    )


# fmt: off
SPECIAL_FUNCTIONS = [
    _real("erf", references.erf, "The error function.", special.erf, 45,
          lambda m, g, x: g * m.exp(-x * x) * (2 / math.sqrt(math.pi))),
    _real("erfc", references.erfc, "1 - erf(x), accurate for large x.", special.erfc, 100,
          lambda m, g, x: g * m.exp(-x * x) * (-2 / math.sqrt(math.pi))),
    _real("ndtr", references.ndtr, "The standard normal distribution function.", special.ndtr, 100,
          lambda m, g, x: g * slopes.normal_density(m, x)),
    _real("ndtri", references.ndtri, "The inverse of `ndtr`.", special.ndtri, 140,
          lambda m, g, y: g / slopes.normal_density(m, y)),
    _real("sigmoid expit", references.sigmoid, "The logistic function, 1 / (1 + exp(-x)).",
          special.sigmoid, 28,
          lambda m, g, x, y: g * y * m.sigmoid(-x)),
    _real("logit", references.logit, "log(x / (1 - x)), the inverse of `sigmoid`.", special.logit, 45,
          lambda g, x: g / (x * (1 - x))),
    _real("gammaln", references.gammaln, "The logarithm of the gamma function's absolute value.",
          log_gamma.gammaln, 160,
          lambda m, g, x: g * slopes.digamma(m, x)),
    _real("xlogy", references.xlogy, "x1 * log(x2), and 0 where x1 is 0.", special.xlogy, 35,
          lambda m, g, x2: g * m.log(x2), lambda m, g, x1, x2: g * slopes.weight_over(m, x1, x2)),
    _real("xlog1py", references.xlog1py, "x1 * log1p(x2), and 0 where x1 is 0.", special.xlog1py, 45,
          lambda m, g, x2: g * m.log1p(x2), lambda m, g, x1, x2: g * slopes.weight_over(m, x1, 1 + x2)),
]
# fmt: on
