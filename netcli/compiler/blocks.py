"""Which part of an array a part of a kernel touches.

A kernel keeps to `n` slabs of an array if each `n`th of its chunks touches only the same `n`th of
that array. It then keeps to any divisor of `n` as well.
"""

from collections.abc import Sequence

from netcli.graph.index import Counter, Index, Quotient, Term


def count_blocks(position: Index, size: int, loops: Sequence[Counter]) -> int:
    """How many slabs an access keeps to, where the chunks count the turns of nested `loops`."""
    blocks = 1
    for counter in (counter for counter in loops if counter.extent > 1):
        term = max(position.terms, key=position.terms.__getitem__, default=None)
        if term is None or not (runs := _count_runs(term, counter)):
            break
        span = position.terms[term]
        position -= Index.of(term) * span
        if span * runs != size or not position.within(span):
            break
        blocks, size = blocks * runs, span
        if runs < counter.extent:
            break
    return blocks


def _count_runs(term: Term, counter: Counter) -> int:
    """Into how many equal runs the values of `term` cut the loop, or 0."""
    if isinstance(term, Quotient) and term.index == Index.of(counter):
        return 0 if counter.extent % term.divisor else counter.extent // term.divisor
    return counter.extent if term == counter else 0
