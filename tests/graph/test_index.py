import itertools
import random

import pytest

from netcli.graph.index import Clamped, Counter, Index, Quotient, Remainder, ravel, unravel


def value(index, at):
    def term(term):
        match term:
            case Counter():
                return at[term]
            case Quotient(inner, divisor) | Remainder(inner, divisor):
                assert value(inner, at) >= 0  # kernels divide without a sign
                return divmod(value(inner, at), divisor)[isinstance(term, Remainder)]
            case Clamped(inner, extent):
                return min(max(value(inner, at), 0), extent - 1)

    return index.constant + sum(term(t) * factor for t, factor in index.terms.items())


def random_expression(choose, counters, depth):
    """Return a random index, and a Python function that computes the same value."""
    if depth == 0:
        counter = choose.choice(counters)
        return Index.of(counter), lambda at: at[counter]
    index, plain = random_expression(choose, counters, depth - 1)
    other, other_plain = random_expression(choose, counters, choose.randrange(depth))
    n, scale = choose.choice([1, 2, 3, 4, 6, 12]), choose.choice([-4, -1, 2, 3, 6, 12])
    return choose.choice(
        [
            (index * scale + other, lambda at: plain(at) * scale + other_plain(at)),
            (index + scale, lambda at: plain(at) + scale),
            (index // n, lambda at: plain(at) // n),
            (index % n, lambda at: plain(at) % n),
            (index.clamped(n), lambda at: min(max(plain(at), 0), n - 1)),
        ]
    )


def test_simplifying_keeps_values_and_bounds():
    choose = random.Random(0)
    for _ in range(400):
        counters = [Counter(name, choose.choice([1, 2, 3, 4, 6])) for name in "abc"]
        index, plain = random_expression(choose, counters, 5)
        for point in itertools.product(*(range(counter.extent) for counter in counters)):
            at = dict(zip(counters, point, strict=True))
            assert index.low <= value(index, at) == plain(at) <= index.high


@pytest.mark.parametrize("shape", [(24,), (4, 6), (2, 3, 4), (2, 1, 2, 3, 2)])
def test_a_reshape_costs_no_division(shape):
    position = Index.of(Counter("i", 24))
    assert ravel(unravel(position, shape), shape) == position


def test_a_broadcast_row_is_found_without_division():
    row, column = Index.of(Counter("row", 7)), Index.of(Counter("column", 5))
    assert unravel(row * 5 + column, (7, 5)) == (row, column)
