"""Reverse-mode differentiation. The backward pass builds ordinary expressions, which fuse like any other.

transforms  `grad` and its relatives
tape        records a function as steps, which outlast evaluation and writes
steps       that record
adjoints    the backward pass, with `maps`, `folds` and `views` for the harder kinds of step
"""

from lazyexpr.transforms.autodiff.transforms import grad, stop_gradient, value_and_grad, vjp

__all__ = ["grad", "stop_gradient", "value_and_grad", "vjp"]
