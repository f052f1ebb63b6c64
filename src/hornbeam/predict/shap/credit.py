"""The kernels that compute SHAP values for a tile of rows.

Path-dependent TreeSHAP, as an integral. On the path to a leaf of value v, let z_j be the share of cover that
feature j's splits let through, o_j be 1 if the row follows them all, and f_j(t) = z_j (1 - t) + o_j t. Then

    feature i gets            v * integral over [0, 1] of a_i * prod_j f_j,  where a_i = (o_i - z_i) / f_i,
    the pair i, k gets twice  v/2 * integral over [0, 1] of a_i * a_k * prod_j f_j.

With d distinct features the integrand's degree is below d, so ceil(d / 2) Gauss-Legendre points are exact.
One walk serves all leaves: products go down the tree and their sums come back up. An edge takes the *rise*
that it causes in its feature's a, times the sum below it, and along any path the rises add up to a.
"""

from typing import Any

from llvmlite import ir

from hornbeam.data.reader import Reader
from hornbeam.jit.arrays import F64, F32x2, F64x2, I64x2, Record
from hornbeam.jit.intrinsics import (
    INT,
    INT32,
    REAL,
    Builder,
    Span,
    clear,
    imax,
    imin,
    intrinsic,
    local_i32,
    repeated,
)
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.model.tree import LEAF
from hornbeam.predict.packed import child_of
from hornbeam.predict.shap.paths import A_STRAYS, GROUP, WEIGHT, Paths, T
from hornbeam.predict.traversal import Traversal

STRAYED, STRAYS, FOLLOWS = range(3)  # a row left the path at an earlier split on this feature, here, or never
_VECTOR = ir.VectorType(REAL, GROUP)


@inline
def edge_terms(t: Any, a_strays: Any, inverse_before: Any, zero: Any, zero_before: Any, value: Any) -> Any:
    """An edge's terms at point `t`, in the notation of this module's docstring: 1 / f for a row that follows; the
    product's multiplier for a row that follows and for one that strays; and the rises for the same two.
    """
    unknown = zero * (1.0 - t)
    inverse = 1.0 / (unknown + t)
    a_before = (1.0 - zero_before) * inverse_before
    ratio = inverse_before * value
    rise = (1.0 - zero) * inverse - a_before
    return inverse, (unknown + t) * ratio, unknown * ratio, rise, a_strays - a_before


class _Group:
    """A vector whose operators emit instructions, so that an intrinsic can call `edge_terms`."""

    def __init__(self, b: Builder, value: Any) -> None:
        value = REAL(value) if isinstance(value, float) else value
        self.b, self.value = b, value if value.type == _VECTOR else repeated(b, value, GROUP)

    def __add__(self, other: _Group) -> _Group:
        return _Group(self.b, self.b.fadd(self.value, other.value))

    def __sub__(self, other: _Group) -> _Group:
        return _Group(self.b, self.b.fsub(self.value, other.value))

    def __mul__(self, other: _Group) -> _Group:
        return _Group(self.b, self.b.fmul(self.value, other.value))

    def __rsub__(self, number: float) -> _Group:
        return _Group(self.b, number) - self

    def __rtruediv__(self, number: float) -> _Group:
        return _Group(self.b, self.b.fdiv(_Group(self.b, number).value, self.value))


def _load(b: Builder, span: Span, index: Any) -> _Group:
    return _Group(b, b.load(span.at(b, index, _VECTOR), align=8))


def _store(b: Builder, span: Span, index: Any, group: _Group) -> None:
    b.store(group.value, span.at(b, index, _VECTOR), align=8)


def _where(b: Builder, x: Any, y: Any, equal: _Group, unequal: _Group) -> _Group:
    """Selects `equal` if x == y, and otherwise `unequal`. It compares vectors, so that no branch is emitted."""
    same = b.icmp_signed("==", repeated(b, x, GROUP), repeated(b, y, GROUP))
    return _Group(b, b.select(same, equal.value, unequal.value))


def _add_in_order(b: Builder, span: Span, index: Any, terms: _Group) -> None:
    """Adds the terms to `span[index]` one at a time, in the same order as a lane of the wide kernels."""
    place = span.at(b, index, REAL)
    total = b.load(place)
    for point in range(GROUP):
        total = b.fadd(total, b.extract_element(terms.value, INT32(point)))
    b.store(total, place)


@intrinsic(None)
def extend_group(b: Builder, point: Any, state: Any, *rest: Any) -> None:
    """Does `_go_down` for one row and a group of points. `rest` is `zero, zero_before, share, value`, then the arrays
    `ts, a_strays, inverses_before, above` to read, and `inverses, below, rises` to write.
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


LANES, FEW_LANES = 64, 16  # rows that the wide kernels take at once, in vectors


class Explaining(Traversal):
    reader: Reader  # at the offset where `traverse_dense` and `traverse_sparse` expect their reader
    paths: Paths
    n_outputs: int
    side: int  # features + 1
    square: bool  # the result is a matrix for each row and output
    singles: F32x2  # (row * outputs + output, entry); the result is in one of these two
    doubles: F64x2
    # Scratch for each thread. A *cell* stands for a slot or, after all the slots, for a pair of them.
    credits: F64x2  # cell * lanes + lane
    path: I64x2  # level: the edge's slot
    states: I64x2  # level * lanes + lane
    inverses: F64x2  # level * points + point: 1 / f, for a row that follows
    products: F64x2  # (level * points + point) * lanes + lane
    sums: F64x2
    rises: F64x2


@inline
def _pair_cell(job: Explaining, slot: int, other: int) -> int:
    high = imax(slot, other)
    return len(job.forest.features) + (high * (high + 1) >> 1) + imin(slot, other)


@inline
def _scale(job: Explaining, index: int) -> float:
    return job.scales[index] if len(job.scales) else 1.0


@inline
def _route(job: Explaining, thread: int, step: Record, edge: Record, row: int, lanes: int) -> None:
    codes, node = job.codes[thread][edge.slot * job.tile_rows + row :], edge.node
    states, before = job.states[thread][edge.level * lanes :], job.states[thread][edge.level_before * lanes :]
    for i in range(lanes):
        follows = child_of(step, codes[i], job.forest.sets, step.low < 0) == node
        states[i] = (STRAYS + follows) * (before[i] >> 1)


@inline
def _go_down(
    job: Explaining,
    thread: int,
    edge: Record,
    ts: F64,
    a_strays: F64,
    n_points: int,
    value: float,
    lanes: int,
) -> None:
    """Extends the products by an edge. At a leaf they are multiplied by its value, and become the sums."""
    here, states = edge.level * n_points, job.states[thread][edge.level * lanes :]
    inverses, before = job.inverses[thread][here:], job.inverses[thread][edge.level_before * n_points :]
    above, rises = job.products[thread][(here - n_points) * lanes :], job.rises[thread][here * lanes :]
    below = (job.sums if edge.n_finished else job.products)[thread][here * lanes :]
    zero, zero_before, share, state = edge.zero, edge.zero_before, edge.share, states[0]
    if lanes == 1:
        for point in range(0, n_points, GROUP):
            extend_group(
                point,
                state,
                zero,
                zero_before,
                share,
                value,
                ts,
                a_strays,
                before,
                above,
                inverses,
                below,
                rises,
            )
        return
    for point in range(n_points):
        terms = edge_terms(ts[point], a_strays[point], before[point], zero, zero_before, value)
        inverses[point], if_follows, if_strays, rise_follows, rise_strays = terms
        for i in range(lanes):
            follows, strays = states[i] == FOLLOWS, states[i] == STRAYS
            ratio = if_follows if follows else if_strays if strays else share * value
            below[point * lanes + i] = above[point * lanes + i] * ratio
            rises[point * lanes + i] = rise_follows if follows else rise_strays if strays else 0.0


@inline
def _go_up(
    job: Explaining, thread: int, level: int, second: bool, n_points: int, lanes: int, pairs: bool
) -> None:
    """Credits an edge's feature, and hands its sums up. For `pairs`, the rises become credits."""
    here, credits = level * n_points * lanes, job.credits[thread][job.path[thread][level] * lanes :]
    sums, rises = job.sums[thread][here:], job.rises[thread][here:]
    above = job.sums[thread][here - n_points * lanes :]
    if lanes == 1:
        for point in range(0, n_points, GROUP):
            finish_group(point, int(second), sums, rises, above, credits)
        return
    for point in range(n_points):
        for i in range(lanes):
            k = point * lanes + i
            total, so_far = sums[k], above[k]
            credit = total * rises[k]
            credits[i] += credit
            above[k] = total + (so_far if second else 0.0)
            if pairs:
                rises[k] = credit


@inline
def _credit_pairs(job: Explaining, thread: int, level: int, n_points: int, lanes: int) -> None:
    """Credits an edge's interaction with each edge above it. A feature's pair with itself is never read."""
    path, own = job.path[thread], job.rises[thread][level * n_points * lanes :]
    slot = path[level]
    for higher in range(1, level):
        credits = job.credits[thread][_pair_cell(job, slot, path[higher]) * lanes :]
        other = job.rises[thread][higher * n_points * lanes :]
        if lanes == 1:
            for point in range(0, n_points, GROUP):
                add_products(point, own, other, credits)
        elif path[higher] != slot:
            for point in range(n_points):
                for i in range(lanes):
                    credits[i] += own[point * lanes + i] * other[point * lanes + i]


@inline
def _walk(
    job: Explaining, thread: int, index: int, output: int, row: int, lanes: int, pairs: bool, n_points: int
) -> None:
    paths, first_node, outline = job.paths, job.forest.trees[index].first_node, job.paths.outlines[index]
    edges = paths.edges[first_node:]
    steps = job.forest.steps[first_node:]
    values = job.forest.values[output][first_node:]
    ts, a_strays = paths.points[T][outline.rule :], paths.points[A_STRAYS][outline.rule :]
    for i in range(lanes):
        job.states[thread][i] = FOLLOWS
    for point in range(n_points):
        job.inverses[thread][point] = 1.0
        weight = paths.points[WEIGHT][outline.rule + point] * _scale(job, index)
        for i in range(lanes):
            job.products[thread][point * lanes + i] = weight
    for place in range(outline.n_edges):
        edge = edges[place]
        level, n_finished, value = edge.level, edge.n_finished, values[edge.node]
        job.path[thread][level] = edge.slot
        _route(job, thread, steps[edge.split], edge, row, lanes)
        _go_down(job, thread, edge, ts, a_strays, n_points, value if n_finished else 1.0, lanes)
        for done in range(n_finished):
            _go_up(job, thread, level - done, done + 1 < n_finished, n_points, lanes, pairs)
            if pairs:
                _credit_pairs(job, thread, level - done, n_points, lanes)


@inline
def _credit_tree(
    job: Explaining, thread: int, index: int, output: int, row: int, lanes: int, pairs: bool
) -> None:
    """Credits one tree. For a single row, the usual numbers of points are compiled as constants, to unroll loops."""
    n_points = job.paths.outlines[index].n_points
    if lanes > 1:
        _walk(job, thread, index, output, row, lanes, pairs, n_points)
    elif n_points <= GROUP:
        _walk(job, thread, index, output, row, 1, pairs, GROUP)
    elif n_points <= 2 * GROUP:
        _walk(job, thread, index, output, row, 1, pairs, 2 * GROUP)
    else:
        _walk(job, thread, index, output, row, 1, pairs, (n_points + GROUP - 1) & -GROUP)


@inline
def _credit_steps(
    job: Explaining, thread: int, index: int, output: int, row: int, lanes: int, _: bool
) -> None:
    """Credits one tree for `approx_contribs`: each split on a row's path gets the change in the mean that it makes."""
    first_node = job.forest.trees[index].first_node
    codes = job.codes[thread][row:]
    credits = job.credits[thread]
    steps = job.forest.steps[first_node:]
    means = job.paths.means[output][first_node:]
    scale = _scale(job, index)
    nodes = local_i32(LANES)[:lanes]
    clear(nodes)
    for _level in range(job.paths.outlines[index].depth):
        for i in range(lanes):
            step = steps[nodes[i]]
            if step.left != LEAF:
                child = child_of(step, codes[step.slot * job.tile_rows + i], job.forest.sets, step.low < 0)
                credits[step.slot * lanes + i] += scale * (means[child] - means[nodes[i]])
                nodes[i] = child


@inline
def _put(job: Explaining, line: int, entry: int, value: float) -> None:
    if len(job.singles):
        job.singles[line][entry] = value
    else:
        job.doubles[line][entry] = value


@inline
def _write_row(job: Explaining, credits: F64, lanes: int, line: int, pairs: bool) -> None:
    """Writes a row's result. A pair's credit is halved between its two entries, and the diagonal gets the rest."""
    features = job.forest.features
    for slot in range(len(features)):
        own = credits[slot * lanes]
        if pairs:
            for other in range(len(features)):
                half = 0.5 * credits[_pair_cell(job, slot, other) * lanes] if other != slot else 0.0
                own -= half
                if half != 0.0:  # memory that holds only zeros is never touched
                    _put(job, line, features[slot] * job.side + features[other], half)
        _put(job, line, features[slot] * (job.side + 1 if job.square else 1), own)


def _tile_kernel(lanes: int, pairs: bool, approximate: bool) -> Kernel:
    """Makes the kernel that explains a tile. Every width does the same arithmetic, so batching changes no bits."""
    credit = _credit_steps if approximate else _credit_tree

    @kernel
    def credit_tile(job: Explaining, start: int, thread: int) -> None:
        count = imin(job.tile_rows, job.n_rows - start)
        for row in range(0, count, lanes):
            for output in range(job.n_outputs):
                clear(job.credits[thread])
                for place in range(len(job.trees)):
                    tree = job.forest.trees[job.trees[place]]
                    if tree.output <= output < tree.output + tree.width:
                        credit(job, thread, job.trees[place], output - tree.output, row, lanes, pairs)
                for i in range(imin(lanes, count - row)):
                    line = (start + row + i) * job.n_outputs + output
                    _write_row(job, job.credits[thread][i:], lanes, line, pairs)

    return credit_tile


# By lanes, pairs and approximate. Each is compiled only if it is used.
TILE_KERNELS = {
    (lanes, *kind): _tile_kernel(lanes, *kind)
    for lanes in (1, FEW_LANES, LANES)
    for kind in ((False, False), (True, False), (False, True))
}
