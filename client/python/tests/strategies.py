"""Hypothesis strategies for arrays and requests."""

import math

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

import oracle
import warpfold

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
EXTRA_FLOATS = [
    np.dtype(getattr(ml_dtypes, n)) for n in ("bfloat16", "float8_e4m3fn", "float8_e5m2")
]
TYPES = [*map(np.dtype, ("f8", "f4", "f2")), *EXTRA_FLOATS, *INTEGERS, np.dtype(bool)]
RESULT_TYPES = [*map(np.dtype, ("f8", "f4", "f2", ml_dtypes.bfloat16))]

shapes = st.lists(st.sampled_from([3, 5, 2, 4, 1, 7, 3, 2, 0]), min_size=1, max_size=3).map(tuple)


def wild(seed, shape, dtype=np.float64, nans=False):
    """Elements of random bits, so of any magnitude, mixed with small ones that tie and cancel."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    size = math.prod(shape)
    values = rng.integers(0 if dtype.kind in "bu" else -3, 4, size).astype(dtype)
    if dtype.kind != "b":
        bits = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
        with np.errstate(invalid="ignore"):
            usable = np.isfinite(bits.astype(np.float64))
        chosen = usable & (rng.random(size) < rng.choice([0, 0.3, 1]))
        values[chosen] = bits[chosen]
    if nans and dtype.kind not in "biu":
        values[rng.random(size) < 0.2] = np.nan
    return values.reshape(shape)


@st.composite
def laid_out(draw, array):
    """The same elements, with the axes in any order in memory, strided, reversed or swapped."""
    order = draw(st.permutations(range(array.ndim)))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in order]
    swap = array.dtype.itemsize > 1 and draw(st.booleans())
    dtype = array.dtype.newbyteorder(">") if swap else array.dtype
    room = np.zeros(
        [array.shape[axis] * 2 if steps[axis] == 2 else array.shape[axis] for axis in order], dtype
    )
    view = room.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = array
    return view


@st.composite
def arrays(draw, shape, nans=False):
    dtype = draw(st.sampled_from(TYPES))
    return draw(laid_out(wild(draw(st.integers(0, 2**32)), shape, dtype, nans)))


@st.composite
def indices(draw, shape, most, ascending=False):
    values = np.random.default_rng(draw(st.integers(0, 2**32))).integers(0, most + 1, shape)
    values = np.sort(values) if ascending else values
    return draw(laid_out(values.astype(draw(st.sampled_from(INTEGERS)))))


@st.composite
def broadcasting(draw, shape):
    """A shape that broadcasts to this one. Some extents are 1, and first axes may be missing."""
    extents = [draw(st.sampled_from([extent, 1])) for extent in shape]
    return tuple(extents[draw(st.integers(0, len(shape))) :])


@st.composite
def requests(
    draw,
    kinds=("whole", "axis", "keys", "offsets", "block"),
    order=False,
    rows=True,
    shapes=shapes,
    broadcast=False,
):
    """The keywords of a valid `reduce`. With `broadcast`, there is a `b`, mostly a smaller one."""
    shape, skip = draw(shapes), draw(st.booleans())
    a = draw(arrays(shape, skip))
    request = {"a": a, "ops": oracle.ONE_ARRAY, "ddof": draw(st.integers(0, 2))}
    request["as_float"] = a.dtype.itemsize == 8 or draw(st.booleans())
    if skip:
        request["nan"] = "skip"
    if order:
        request["ops"] = ("count", *oracle.ORDER)
        request["q"] = draw(st.lists(st.floats(0, 1), min_size=1, max_size=3))
        request |= {"k": draw(st.integers(1, 4)), "bins": draw(st.integers(1, 7)), "range": (-2, 3)}
    elif broadcast or draw(st.booleans()):
        request["ops"] += oracle.TWO_ARRAYS
        smaller = broadcast or draw(st.booleans())
        request["b"] = draw(arrays(draw(broadcasting(shape)) if smaller else shape, skip))
        request["atol"] = 1.5
    if draw(st.booleans()):
        request["dtype"] = draw(st.sampled_from(RESULT_TYPES))

    leading = st.integers(1, len(shape)).map(lambda rank: shape[:rank])
    if draw(st.booleans()):
        where = draw(arrays(draw(leading), nans=True))
        bounds = draw(st.sampled_from([None, (0, None), (None, 1.5), (-2.0, 2**53 + 1)]))
        request["where"] = warpfold.Between(where, *bounds) if bounds else where
    length = shape[0]
    if rows and draw(st.booleans()):
        request["rows"] = draw(st.sampled_from([np.s_[1:], np.s_[:-1], np.s_[-3:99], np.s_[2:1]]))
        length = len(range(length)[request["rows"]])

    kind = draw(st.sampled_from(kinds))
    if kind == "axis":
        axes = draw(st.lists(st.sampled_from(range(len(shape))), unique=True))
        axes = tuple(axis - len(shape) * draw(st.booleans()) for axis in axes)
        request["axis"] = axes[0] if len(axes) == 1 else axes
    elif kind == "keys":
        request["keys"] = draw(indices(draw(leading), 3))
        request["groups"] = draw(st.sampled_from([None, 4, 6]))
    elif kind == "offsets":
        request["offsets"] = draw(indices((draw(st.integers(1, 5)),), length, ascending=True))
    elif kind == "block":
        request["block"] = draw(st.integers(1, 9))
    if "b" in request and request["b"].ndim < len(shape) and kind not in ("whole", "block"):
        # Such weights may line up with kept axes alone, which is refused.
        request["ops"] = tuple(op for op in request["ops"] if op != "weighted_mean")
    return request


def map_inputs(request, change):
    """The request with `change(role, array)` in the place of each of its arrays."""
    changed = dict(request)
    for role in sorted(request.keys() & {"a", "b", "keys", "offsets", "where"}):
        value = request[role]
        if isinstance(value, warpfold.Between):
            changed[role] = warpfold.Between(change(role, value.values), value.min, value.max)
        else:
            changed[role] = change(role, value)
    return changed


def part_of(request, box):
    """The request for a box of `a`, which is a slice for each of its leading axes."""
    shape = request["a"].shape
    box = box + (slice(None),) * (len(shape) - len(box))

    def cut(role, x):
        if role != "b":
            return x if role == "offsets" else x[box[: x.ndim]]
        axes = enumerate(x.shape, start=len(shape) - x.ndim)
        return x[(*(box[i] if extent == shape[i] else slice(None) for i, extent in axes), ...)]

    return map_inputs(request, cut)


@st.composite
def masked(draw, requests):
    """A request with nulls in some of its arrays. What lies under them would spoil the results."""

    def mask(role, x):
        if role == "offsets" or draw(st.integers(0, 2)) == 2:
            return x
        nulls = np.asarray(np.random.default_rng(draw(st.integers(0, 2**32))).random(x.shape) < 0.3)
        x[nulls] = 99 if x.dtype.kind in "biu" else np.nan
        return np.ma.array(x, mask=draw(laid_out(nulls)), fill_value=0)

    return map_inputs(draw(requests), mask)


@st.composite
def chunkings(draw, shape):
    """For each axis, sizes that add up to its extent. Some may be 0."""
    cuts = [sorted(draw(st.lists(st.integers(0, size), max_size=3))) for size in shape]
    return tuple(tuple(np.diff([0, *c, n]).tolist()) for c, n in zip(cuts, shape, strict=True))
