"""Only an outermost sweep can be split. So in a fold over several axes, a long one may move outwards."""

from lazyexpr.compiler.plan import axes, terms
from lazyexpr.compiler.plan.terms import LoopTree, Nest, Term


def with_longest_first(nest: Nest, tree: LoopTree, sweep: int) -> Nest | None:
    """None if `sweep` is the longest already, or its loops do more than fold in any order."""
    chain = [sweep]
    while len(inner := tree.children(chain[-1])) == 1 and _only_passes_on(tree, chain[-1]):
        chain += inner
    longest = max(chain, key=tree.extents.__getitem__)
    if (
        inner
        or longest == sweep
        or any(isinstance(term.op, terms.Write | terms.Running) for term in tree.within(sweep))
    ):
        return None

    def joined(result: Nest, term: Term, operands: list[Term]) -> Term:
        if not isinstance(term.op, terms.Fold) or term.loop not in chain[:-1]:
            return result.like(term, operands)
        (fold,) = operands[0].operands
        assert isinstance(fold.op, terms.Fold)
        whole = terms.Fold(term.op.monoid, term.op.over + fold.op.over)
        return result.term(whole, term.dtype, fold.operands, term.axes, term.origin)

    order = [longest, *(axis for axis in chain if axis != longest)]
    numbers = {axis: axis for axis in nest.extents} | dict(zip(order, chain, strict=True))
    return axes.renumbered(nest.rewritten(joined), numbers, nest.extents)


def _only_passes_on(tree: LoopTree, axis: int) -> bool:
    """Whether each fold over `axis` commutes, and just takes in a like fold of the loop inside."""
    for term in tree.terms:
        if isinstance(term.op, terms.Fold) and term.loop == axis:
            if [x.op for x in term.operands] != list(map(terms.Part, range(len(term.operands)))):
                return False
            source, *others = {x.operands[0] for x in term.operands}
            is_alike = isinstance(source.op, terms.Fold) and source.op.monoid == term.op.monoid
            if others or not (is_alike and source.home == axis and term.op.monoid.commutes):
                return False
    return True
