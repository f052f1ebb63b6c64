"""An edge's arithmetic at the quadrature's points, and its form for a lone row, four points a vector."""

from typing import Any

from llvmlite import ir

from hornbeam.jit.intrinsics import INT
from hornbeam.jit.intrinsics import INT32
from hornbeam.jit.intrinsics import REAL
from hornbeam.jit.intrinsics import Builder
from hornbeam.jit.intrinsics import Span
from hornbeam.jit.intrinsics import _repeat
from hornbeam.jit.intrinsics import intrinsic
from hornbeam.jit.kernel import inline

STRAYED, STRAYS, FOLLOWS = range(3)  # a row left this feature's splits above, leaves them here, or does not
GROUP = 4  # a rule is padded to a multiple of this, with points of no weight
_VECTOR = ir.VectorType(REAL, GROUP)


@inline
def edge_terms(t: Any, a_strays: Any, inverse_before: Any, zero: Any, zero_before: Any, value: Any) -> Any:
    """At point `t`: 1 / f for a row that follows; then, for one that follows and one that strays, what the
    product is multiplied by; then their rises. See `credit` for the formulas.
    """
    unknown = zero * (1.0 - t)
    inverse = 1.0 / (unknown + t)
    a_before = (1.0 - zero_before) * inverse_before
    ratio = inverse_before * value
    return (
        inverse,
        (unknown + t) * ratio,
        unknown * ratio,
        (1.0 - zero) * inverse - a_before,
        a_strays - a_before,
    )


class _Group:
    """A vector whose operators emit instructions, so that an intrinsic can call `edge_terms`."""

    def __init__(self, b: Builder, value: Any) -> None:
        value = REAL(value) if isinstance(value, float) else value
        self.b, self.value = b, value if value.type == _VECTOR else _repeat(b, value, GROUP)

    def __add__(self, other: "_Group") -> "_Group":
        return _Group(self.b, self.b.fadd(self.value, other.value))

    def __sub__(self, other: "_Group") -> "_Group":
        return _Group(self.b, self.b.fsub(self.value, other.value))

    def __mul__(self, other: "_Group") -> "_Group":
        return _Group(self.b, self.b.fmul(self.value, other.value))

    def __rsub__(self, number: float) -> "_Group":
        return _Group(self.b, number) - self

    def __rtruediv__(self, number: float) -> "_Group":
        return _Group(self.b, self.b.fdiv(_Group(self.b, number).value, self.value))


def _load(b: Builder, span: Span, index: Any) -> _Group:
    return _Group(b, b.load(span.at(b, index, _VECTOR), align=8))


def _store(b: Builder, span: Span, index: Any, group: _Group) -> None:
    b.store(group.value, span.at(b, index, _VECTOR), align=8)


def _where(b: Builder, x: Any, y: Any, equal: _Group, unequal: _Group) -> _Group:
    """Compares as vectors, so that the choice cannot become a branch."""
    same = b.icmp_signed("==", _repeat(b, x, GROUP), _repeat(b, y, GROUP))
    return _Group(b, b.select(same, equal.value, unequal.value))


def _add_in_order(b: Builder, span: Span, index: Any, terms: _Group) -> None:
    """One term at a time, as a lane of the wide kernels adds them."""
    place = span.at(b, index, REAL)
    total = b.load(place)
    for point in range(GROUP):
        total = b.fadd(total, b.extract_element(terms.value, INT32(point)))
    b.store(total, place)


@intrinsic(None)
def extend_group(b: Builder, point: Any, state: Any, *rest: Any) -> None:
    """Takes `zero, zero_before, share, value`, then arrays by point: `ts, a_strays, inverses_before, above`
    to read and `inverses, below, rises` to write.
    """
    zero, zero_before, share, value = (_Group(b, number) for number in rest[:4])
    t, a_strays, inverse_before, above = (_load(b, span, point) for span in rest[4:8])
    inverse, *terms = edge_terms(t, a_strays, inverse_before, zero, zero_before, value)
    ratio = _where(b, state, INT(FOLLOWS), terms[0], _where(b, state, INT(STRAYS), terms[1], share * value))
    rise = _where(b, state, INT(FOLLOWS), terms[2], _where(b, state, INT(STRAYS), terms[3], _Group(b, 0.0)))
    for span, group in zip(rest[8:], (inverse, above * ratio, rise), strict=True):
        _store(b, span, point, group)


@intrinsic(None)
def finish_group(
    b: Builder, point: Any, second: Any, sums: Span, rises: Span, above: Span, credit: Span
) -> None:
    """Turns rises into credits, adds those to `credit[0]`, and sets (if `second`, adds to) the sums above."""
    total = _load(b, sums, point)
    credits = total * _load(b, rises, point)
    _store(b, rises, point, credits)
    _store(b, above, point, total + _where(b, second, INT(0), _Group(b, 0.0), _load(b, above, point)))
    _add_in_order(b, credit, INT(0), credits)


@intrinsic(None)
def add_products(b: Builder, point: Any, own: Span, other: Span, credit: Span) -> None:
    _add_in_order(b, credit, INT(0), _load(b, own, point) * _load(b, other, point))
