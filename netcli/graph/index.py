"""Symbolic index expressions over loop counters, which say what element a kernel reads.

Every expression tracks its bounds, so divisions can cancel and a reshape costs nothing.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from netcli.graph.node import Node, Shape


@dataclass(frozen=True)
class Counter:
    """A loop variable in `[0, extent)`."""

    name: str
    extent: int


@dataclass(frozen=True)
class Quotient:
    """`index // divisor`, for an index that is never negative."""

    index: Index
    divisor: int


@dataclass(frozen=True)
class Remainder:
    """`index % divisor`, for an index that is never negative."""

    index: Index
    divisor: int


@dataclass(frozen=True)
class Clamped:
    """An index clamped to `[0, extent)`."""

    index: Index
    extent: int


@dataclass(frozen=True, eq=False)
class Lookup:
    """An index read from the data: the integer at the flat position `index` of `node`.

    A value outside `[0, extent)` is clamped, and reported as an `IndexFault`.
    """

    node: Node
    index: Index
    extent: int

    def __eq__(self, other: object) -> bool:
        """Compare the nodes by identity, since `==` on nodes builds an op."""
        if not isinstance(other, Lookup) or self.node is not other.node:
            return False
        return (self.index, self.extent) == (other.index, other.extent)

    def __hash__(self) -> int:
        return hash((self.node, self.index, self.extent))


Term = Counter | Quotient | Remainder | Clamped | Lookup


def _bounds(term: Term) -> tuple[int, int]:
    match term:
        case Quotient(index, divisor):
            return index.low // divisor, index.high // divisor
        case Remainder(_, divisor):
            return 0, divisor - 1
        case _:
            return 0, term.extent - 1


class Index:
    """An affine expression: a constant plus integer multiples of terms, in `[low, high]`."""

    def __init__(self, constant: int = 0, terms: Mapping[Term, int] | None = None) -> None:
        self.constant = constant
        self.terms = {term: factor for term, factor in (terms or {}).items() if factor}
        self.low = self.high = constant
        for term, factor in self.terms.items():
            low, high = _bounds(term)[:: 1 if factor > 0 else -1]
            self.low += low * factor
            self.high += high * factor
        self._hash = hash((constant, frozenset(self.terms.items())))

    @staticmethod
    def of(term: Term) -> Index:
        low, high = _bounds(term)
        return Index(low) if low == high and not isinstance(term, Lookup) else Index(0, {term: 1})

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index) or self._hash != other._hash:
            return False
        return (self.constant, self.terms) == (other.constant, other.terms)

    def __repr__(self) -> str:
        return f"Index({self.constant}, {self.terms})"

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.constant + other, self.terms)
        terms = dict(self.terms)
        for term, factor in other.terms.items():
            terms[term] = terms.get(term, 0) + factor
        return Index(self.constant + other.constant, terms)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, scale: int) -> Index:
        terms = {term: factor * scale for term, factor in self.terms.items()}
        return Index(self.constant * scale, terms)

    def __floordiv__(self, divisor: int) -> Index:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> Index:
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: int) -> tuple[Index, Index]:
        whole, rest = self._split(divisor)
        if rest.high < divisor:
            return whole, rest
        # Terms that stay below a factor of the divisor cannot change the quotient.
        for factor in sorted({math.gcd(divisor, f) for f in rest.terms.values()} - {1})[::-1]:
            coarse, fine = rest._split(factor)
            if fine.high < factor:
                quotient, remainder = divmod(coarse, divisor // factor)
                return whole + quotient, remainder * factor + fine
        match rest._only_term():
            case Quotient(index, inner):
                quotient = index // (inner * divisor)
            case _:
                quotient = Index.of(Quotient(rest, divisor))
        return whole + quotient, Index.of(Remainder(rest, divisor))

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """Return `q` and `r` such that `self == q * divisor + r` and `0 <= r.low < divisor`."""
        whole = Index(0, {t: f // divisor for t, f in self.terms.items() if f % divisor == 0})
        rest = self - whole * divisor
        shift = rest.low // divisor
        return whole + shift, rest - shift * divisor

    def _only_term(self) -> Term | None:
        if self.constant == 0 and list(self.terms.values()) == [1]:
            return next(iter(self.terms))
        return None

    def within(self, extent: int) -> bool:
        """Return whether this index is provably in `[0, extent)`."""
        return self.low >= 0 and self.high < extent

    def clamped(self, extent: int) -> Index:
        return self if self.within(extent) else Index.of(Clamped(self, extent))

    @functools.cached_property
    def all_terms(self) -> tuple[Term, ...]:
        """The distinct terms of this index, including nested ones."""
        return tuple(dict.fromkeys(self._walk()))

    def _walk(self) -> Iterator[Term]:
        for term in self.terms:
            yield term
            if not isinstance(term, Counter):
                yield from term.index.all_terms

    def stride(self, counter: Counter) -> int | None:
        """Return how far one step of `counter` moves this index, or None if that varies."""
        for term in self.terms:
            if not isinstance(term, Counter) and counter in term.index.all_terms:
                return None
        return self.terms.get(counter, 0)


# A model's layers repeat, so the compiler makes the same few calls thousands of times.
_cached = functools.lru_cache(maxsize=8192)


@_cached
def unravel(flat: Index, shape: Shape) -> tuple[Index, ...]:
    """Return the coordinates of a flat row-major index."""
    coordinates = []
    for length in reversed(shape):
        flat, coordinate = divmod(flat, length)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))


def ravel(coordinates: Sequence[Index], shape: Shape) -> Index:
    """Return the flat row-major index of `coordinates`."""
    return _ravel(tuple(coordinates), shape)


@_cached
def _ravel(coordinates: tuple[Index, ...], shape: Shape) -> Index:
    flat = Index()
    for coordinate, length in zip(coordinates, shape, strict=True):
        flat = _merge_divmod(flat * length + coordinate)
    return flat


def clear_caches() -> None:
    """Empty the caches, whose `Lookup` terms would otherwise keep whole graphs alive."""
    unravel.cache_clear()
    _ravel.cache_clear()


def _merge_divmod(flat: Index) -> Index:
    """Turn `x // n * n + x % n` back into `x`."""
    for term, factor in flat.terms.items():
        if isinstance(term, Remainder):
            parts = ((term.index // term.divisor) * term.divisor + Index.of(term)) * factor
            if parts.terms.items() <= flat.terms.items():
                return _merge_divmod(flat - parts + term.index * factor)
    return flat
