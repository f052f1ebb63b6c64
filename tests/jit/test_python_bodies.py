"""Intrinsics on single numbers, and the formulas built on them, give the same bits in Python as in a kernel."""

import inspect
import itertools

import numpy as np
import pytest

from hornbeam.jit import intrinsics
from hornbeam.jit.arrays import F64, I64, F64x2, I64x2
from hornbeam.jit.kernel import Kernel, inline
from hornbeam.jit.struct import Struct
from hornbeam.numerics import exp_log, random, sorting
from hornbeam.tree import gain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

rng = np.random.default_rng(0)
REALS = [0.0, -0.0, 1.0, -1.0, 0.1, 1e-320, 1e-46, 3.5e38, 1e308, 750.0, -750.0, np.inf, -np.inf, np.nan]
REALS += (rng.normal(size=30) * 10.0 ** rng.uniform(-3, 3, 30)).tolist()
WHOLES = [0, 1, -1, 2**53 + 1, 2**63 - 1, -(2**63), *rng.integers(-(2**63), 2**63, 20).tolist()]


class Job(Struct):
    reals: F64x2
    wholes: I64x2
    real_results: F64
    whole_results: I64
    rules: gain.TreeParams


def assert_same_bits(call, reals=(), wholes=(), rules=None):
    """Compares `call(rules, x, n)` for each row `x` of `reals`, or `n` of `wholes`, as Python's own numbers."""
    rules, call = rules or gain.TreeParams(), inline(call)
    reals, wholes = list(reals), list(wholes)
    rows = list(itertools.zip_longest(reals, wholes, fillvalue=(0,)))
    expected = np.array([call(rules, *row) for row in rows])
    job = Job(rules=rules, real_results=np.zeros(len(rows)), whole_results=np.zeros(len(rows), np.int64))
    job.reals, job.wholes = np.array([x for x, _ in rows], float), np.array([n for _, n in rows], np.int64)

    def real(job, _, __):
        for i in range(len(job.reals)):
            job.real_results[i] = call(job.rules, job.reals[i], job.wholes[i])

    def whole(job, _, __):
        for i in range(len(job.reals)):
            job.whole_results[i] = call(job.rules, job.reals[i], job.wholes[i])

    is_real = expected.dtype.kind == "f"
    Kernel(real if is_real else whole, Job)(job)
    found = job.real_results if is_real else job.whole_results
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[found == found].all()


ON_A_REAL = [intrinsics.bits_of, intrinsics.to_float32, intrinsics.sqrt]
ON_A_SMALL_REAL = [intrinsics.small_to_int, intrinsics.fraction]
ON_A_WHOLE = [intrinsics.from_bits, intrinsics.bit_length, intrinsics.bit_count, intrinsics.to_float]
ON_TWO_REALS = [intrinsics.fmin, intrinsics.fmax]
ON_TWO_WHOLES = [intrinsics.imin, intrinsics.imax, intrinsics.unsigned_below, intrinsics.mix, intrinsics.skip]


@pytest.mark.parametrize(
    "function", [*ON_A_REAL, exp_log.exp, exp_log.log, exp_log.sigmoid, sorting.sort_key]
)
def test_functions_of_a_float(function):
    assert_same_bits(lambda _, x, n: function(x[0]), reals=zip(REALS))


@pytest.mark.parametrize("function", ON_A_WHOLE)
def test_functions_of_an_integer(function):
    assert_same_bits(lambda _, x, n: function(n[0]), wholes=zip(WHOLES))


@pytest.mark.parametrize("function", [*ON_TWO_REALS, gain.soft_threshold])
def test_functions_of_two_floats(function):
    assert_same_bits(lambda _, x, n: function(x[0], x[1]), reals=itertools.product(REALS, repeat=2))


@pytest.mark.parametrize("function", [*ON_TWO_WHOLES, random.uniform])
def test_functions_of_two_integers(function):
    assert_same_bits(lambda _, x, n: function(n[0], n[1]), wholes=itertools.product(WHOLES, repeat=2))


def test_to_int():
    to_int, sizes = (
        intrinsics.to_int,
        [*(rng.random(62) * 2.0 ** np.arange(62)), 0.0, 0.999, 2.0**32, 2.0**32 - 0.5],
    )
    assert_same_bits(
        lambda _, x, n: to_int(x[0]), reals=[(sign * size,) for size in sizes for sign in (1, -1)]
    )


@pytest.mark.parametrize("function", ON_A_SMALL_REAL)
def test_functions_of_a_small_float(function):
    sizes = [*(rng.random(52) * 2.0 ** np.arange(52)), 0.999, 2.0**32 - 0.5, intrinsics.SMALL - 0.25]
    assert_same_bits(
        lambda _, x, n: function(x[0]), reals=[(sign * size,) for size in sizes for sign in (1, -1)]
    )


def test_choose():
    choose = intrinsics.choose
    assert_same_bits(lambda _, x, n: choose(n[0] < 0, n[0], n[1]), wholes=itertools.product(WHOLES, repeat=2))


@pytest.mark.parametrize("l1, l2", [(0.0, 0.0), (0.3, 1.0)])
def test_the_gain_formulas(l1, l2):
    leaf_weight, leaf_score, split_score = gain.leaf_weight, gain.leaf_score, gain.bounded_split_score
    sums = list(itertools.product([0.0, -2.5, 0.1, 7.0], [0.0, 0.3, 4.0], repeat=2))
    for call in (
        lambda rules, x, n: leaf_weight(rules, x[0], x[1], -0.5, 9.0),
        lambda rules, x, n: leaf_score(rules, x[0], x[1], -0.5, 9.0, x[2] > 0),
        lambda rules, x, n: split_score(rules, (x[0], x[1]), (x[2], x[3]), (-0.5, 9.0), 1, x[0] > 0),
    ):
        assert_same_bits(call, reals=sums, rules=gain.TreeParams(l1=l1, l2=l2))
    assert gain.soft_threshold(1.0, 0.25) == 0.75


def test_every_other_intrinsic_says_that_it_needs_a_kernel():
    scalar = [*ON_A_REAL, *ON_A_WHOLE, *ON_TWO_REALS, *ON_TWO_WHOLES, intrinsics.choose, intrinsics.to_int]
    scalar += [*ON_A_SMALL_REAL, intrinsics.interleave, intrinsics.unroll]
    others = [
        each for _, each in inspect.getmembers(intrinsics) if hasattr(each, "emit") and each not in scalar
    ]
    assert intrinsics.pair in others
    for operation in others:
        with pytest.raises(TypeError, match="only inside a kernel"):
            operation()
