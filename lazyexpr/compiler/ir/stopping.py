"""Which loops may end as soon as their results are known."""

from collections.abc import Sequence

from lazyexpr.compiler.ir import kernel as ir

_WITHOUT_EFFECT = ir.Constant | ir.Scalar | ir.Position | ir.Apply | ir.Load | ir.Recall | ir.Fold | ir.Loop

FINDING_BYTES = 8  # of control memory for each row of a racing loop


def may_stop(loop: ir.Loop) -> bool:
    """Whether all that it does is to search. A check counts as more, so no error in the data is missed."""
    folds = [statement for statement in loop.body if isinstance(statement, ir.Fold)]
    is_search = bool(folds) and all(fold.is_decisive for fold in folds)
    return is_search and all(isinstance(statement, _WITHOUT_EFFECT) for statement in ir.walk(loop.body))


def racing_loop(body: Sequence[ir.Statement], grid: Sequence[int]) -> ir.Loop | None:
    """The search that is split into tiles, if there is one. A tile that ends it spares the later ones."""
    loops = [loop for loop in ir.walk(body) if isinstance(loop, ir.Loop) and loop.axis in grid[:1]]
    return loops[0] if len(loops) == 1 and may_stop(loops[0]) else None
