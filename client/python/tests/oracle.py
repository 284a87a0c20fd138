"""The numeric contract in `fractions`, for finite values and skipped NaNs. None stands for null."""

import functools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np

from warpfold import Between

ONE_ARRAY = (
    *("count", "inf_count", "count_nonzero", "any", "all", "any_zero", "sum", "mean", "var", "std"),
    *("sumsq", "l1", "l2", "absmax", "min", "max", "argmin", "argmax"),
)
TWO_ARRAYS = (
    *("dot", "sse", "mse", "rmse", "mae", "max_abs_diff", "argmax_abs_diff", "cosine", "cov"),
    *("corr", "mismatches", "weighted_mean"),
)
ORDER = ("median", "quantile", "topk", "argtopk", "histogram", "histogram_below", "histogram_above")


def numbers(array):
    """The elements as Python numbers, in C order, with None for those that are masked."""
    if np.ma.isMaskedArray(array):
        nulls = np.ma.getmaskarray(array).ravel()
        return [None if null else x for x, null in zip(numbers(array.data), nulls, strict=True)]
    if array.dtype.kind in "biu":
        return [int(x) for x in array.ravel().tolist()]
    return array.astype(np.float64).ravel().tolist()


def rounded(exact, dtype=None):
    """The nearest value of a float type, ties to even, as a Python float. None is float64."""
    info, size = ml_dtypes.finfo(np.dtype(dtype)), abs(Fraction(exact))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    ulp = Fraction(2) ** (max(exponent, int(info.minexp)) - int(info.nmant))
    nearest = round(size / ulp) * ulp
    magnitude = math.inf if nearest >= 2 ** int(info.maxexp) else float(nearest)
    return -magnitude if exact < 0 else magnitude


def root(exact, negative=False, dtype=None):
    """The square root, rounded once: cut far below the last place, with a sticky bit."""
    shift = max(exact.denominator.bit_length() - exact.numerator.bit_length(), 0) // 2 + 64
    square, rest = divmod(exact.numerator << 2 * shift, exact.denominator)
    floor = math.isqrt(square)
    cut = Fraction(2 * floor + (rest > 0 or floor**2 < square), 2 << shift)
    return rounded(-cut if negative else cut, dtype)


def repeated(b, shape):
    """`b` written out to the shape, with its mask."""
    data = np.broadcast_to(np.asarray(b), shape)
    if not np.ma.isMaskedArray(b):
        return data
    return np.ma.array(data, mask=np.broadcast_to(np.ma.getmaskarray(b), shape), fill_value=0)


def groups_of(shape, axis=None, keys=None, groups=None, offsets=None, block=None):
    """The result's shape, and for each group its (position, index in C order) pairs."""
    index = np.arange(math.prod(shape)).reshape(shape)
    if block is not None:
        runs = [
            range(first, min(first + block, index.size)) for first in range(0, index.size, block)
        ]
        return (len(runs),), [[(i, i) for i in run] for run in runs]
    if keys is None and offsets is None:
        listed = range(len(shape)) if axis is None else np.atleast_1d(axis).tolist()
        reduced = sorted(each % len(shape) for each in listed)
        kept = [each for each in range(len(shape)) if each not in reduced]
        result = tuple(shape[each] for each in kept)
        sizes = math.prod(result), math.prod(shape[each] for each in reduced)
        return result, [[*enumerate(row)] for row in index.transpose(kept + reduced).reshape(sizes)]
    if keys is not None:
        flat, rank = numbers(keys), keys.ndim
        count = max(set(flat) - {None}, default=-1) + 1 if groups is None else groups
        members = [[row for row, key in enumerate(flat) if key == g] for g in range(count)]
    else:
        ends, rank = numbers(offsets), 1
        members = [range(ends[i], ends[i + 1]) for i in range(len(ends) - 1)]
    table = index.reshape(math.prod(shape[:rank]), math.prod(shape[rank:]))
    pairs = [[(row, column[row]) for row in rows] for rows in members for column in table.T]
    return (len(members), *shape[rank:]), pairs


def reduce(a, ops, b=None, *, where=None, rows=None, nan=None, **options):
    """For each operation, an object array of Python numbers."""
    grouping = {k: options.pop(k, None) for k in ("axis", "keys", "groups", "offsets", "block")}
    low = high = None
    if isinstance(where, Between):
        where, low, high = where.values, where.min, where.max
    if b is not None:
        b = repeated(b, a.shape)
    if rows is not None:
        sliced = [x if x is None else x[rows] for x in (a, b, where, grouping["keys"])]
        a, b, where, grouping["keys"] = sliced
    xs, ys = numbers(a), numbers(a if b is None else b)
    kept = [x == x and y == y for x, y in zip(xs, ys, strict=True)]
    assert nan == "skip" or all(kept)
    kept = [keep and None not in pair for keep, *pair in zip(kept, xs, ys, strict=True)]
    if where is not None:
        ws, span = numbers(where), math.prod(a.shape[where.ndim :])
        for i in range(a.size):
            if (w := ws[i // span]) is None:
                kept[i] = False
                continue
            within = (low is None or low <= w) and (high is None or w <= high)
            kept[i] &= w != 0 if low is None and high is None else within

    shape, groups = groups_of(a.shape, **grouping)
    integers = a.dtype.kind in "biu"
    table = [
        of_group([(p, xs[i], ys[i]) for p, i in group if kept[i]], integers, **options)
        for group in groups
    ]
    nothing = of_group([], integers, **options)
    return {
        op: np.array([each[op]() for each in table], object).reshape(
            shape + np.shape(nothing[op]())
        )
        for op in ops
    }


def of_group(
    members,
    integers,
    ddof=0,
    as_float=False,
    atol=0.0,
    q=(),
    k=0,
    bins=10,
    range=(0, 1),
    dtype=None,
):
    as_float = as_float or dtype is not None
    result = functools.partial(rounded, dtype=dtype)
    result_root = functools.partial(root, dtype=dtype)
    xs = [Fraction(x) for _, x, _ in members]
    ys = [Fraction(y) for _, _, y in members]
    n = len(xs)
    gaps = [abs(x - y) for x, y in zip(xs, ys, strict=True)]

    def dot(us, vs):
        return sum((u * v for u, v in zip(us, vs, strict=True)), Fraction())

    def centred(us, vs):
        return dot(us, vs) - sum(us) * sum(vs) / n if n else 0

    def angle(product):
        norms, cross = product(xs, xs) * product(ys, ys), product(xs, ys)
        return result_root(cross**2 / norms, cross < 0) if norms else None

    def rank(member):
        return member[1], math.copysign(1, member[1])

    def element(x):
        return x if integers or not x else result(Fraction(x))  # A null or a zero stays as it is.

    def point(fraction):
        if not n:
            return None
        h, ordered = Fraction(fraction * (n - 1)), sorted(xs)
        below, above = ordered[math.floor(h)], ordered[math.ceil(h)]
        return result(below + (above - below) * (h - math.floor(h)))

    def histogram():
        steps = np.arange(bins).tolist()
        inner = [rounded(low + Fraction(i * (high - low), bins)) for i in steps[1:]]
        places = [sum(edge <= x for edge in inner) for x in xs if low <= x <= high]
        return [places.count(i) for i in steps]

    low, high = range
    top = (sorted(members, key=rank, reverse=True) + [(None, None)] * k)[:k]
    least = min(members, key=rank, default=(None, None))
    greatest = max(members, key=rank, default=(None, None))
    return {
        "count": lambda: n,
        "inf_count": lambda: 0,
        "count_nonzero": lambda: sum(x != 0 for x in xs),
        "any": lambda: any(xs),
        "all": lambda: all(xs),
        "any_zero": lambda: not all(xs),
        "sum": lambda: int(sum(xs)) if integers and not as_float else result(sum(xs)),
        "mean": lambda: result(sum(xs) / n) if n else None,
        "var": lambda: result(centred(xs, xs) / (n - ddof)) if n > ddof else None,
        "std": lambda: result_root(centred(xs, xs) / (n - ddof)) if n > ddof else None,
        "sumsq": lambda: result(dot(xs, xs)),
        "l1": lambda: result(sum(map(abs, xs))),
        "l2": lambda: result_root(dot(xs, xs)),
        "absmax": lambda: result(max(map(abs, xs), default=0)),
        "min": lambda: element(least[1]),
        "max": lambda: element(greatest[1]),
        "argmin": lambda: least[0],
        "argmax": lambda: greatest[0],
        "median": lambda: point(0.5),
        "quantile": lambda: [point(each) for each in q],
        "topk": lambda: [element(member[1]) for member in top],
        "argtopk": lambda: [member[0] for member in top],
        "histogram": histogram,
        "histogram_below": lambda: sum(x < low for x in xs),
        "histogram_above": lambda: sum(x > high for x in xs),
        "dot": lambda: result(dot(xs, ys)),
        "weighted_mean": lambda: result(dot(xs, ys) / sum(ys)) if sum(ys) else None,
        "sse": lambda: result(dot(gaps, gaps)),
        "mse": lambda: result(dot(gaps, gaps) / n) if n else None,
        "rmse": lambda: result_root(dot(gaps, gaps) / n) if n else None,
        "mae": lambda: result(sum(gaps) / n) if n else None,
        "max_abs_diff": lambda: result(max(gaps, default=0)),
        "argmax_abs_diff": lambda: (
            members[[*map(rounded, gaps)].index(rounded(max(gaps)))][0] if n else None
        ),
        "cosine": lambda: angle(dot),
        "cov": lambda: result(centred(xs, ys) / (n - ddof)) if n > ddof else None,
        "corr": lambda: angle(centred),
        "mismatches": lambda: sum(rounded(gap) > atol for gap in gaps),
    }


def widened(values):
    values = np.asarray(values)
    return values if values.dtype.kind in "biu" else values.astype(np.float64)


def spelled(results, op):
    """An operation's values as nested lists, with None for null."""
    valid = results.valid(op)
    return np.where(valid, widened(results[op]).astype(object), None).tolist()


def assert_matches(results, expected, dtype=None):
    """repr tells apart the zeros, and 1 from 1.0 and True."""
    assert list(results) == list(expected)
    for op, values in expected.items():
        assert (op, repr(spelled(results, op))) == (op, repr(values.tolist()))
        assert results[op].shape == values.shape
        if results[op] is not np.ma.masked and results[op].dtype.kind not in "biu":
            assert (op, results[op].dtype) == (op, np.dtype(dtype))


def check(results, request):
    """Compares with the values and the float type that the keywords of a `reduce` ask for."""
    assert_matches(results, reduce(**request), request.get("dtype"))


def assert_same_bits(got, want):
    assert list(got) == list(want)
    for op in want:
        a, b = np.asarray(got[op]), np.asarray(want[op])
        b = b.astype(a.dtype) if want[op] is np.ma.masked else b  # The constant is a float64.
        assert (op, a.dtype, a.shape) == (op, b.dtype, b.shape)
        assert np.array_equal(np.ma.getmaskarray(got[op]), np.ma.getmaskarray(want[op])), op
        assert a.tobytes() == b.tobytes(), f"{op}: {a} is not {b}"
