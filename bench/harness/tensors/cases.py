"""The fixed cases, and those that are drawn from a seed."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from harness.results import GIB

ITEM_BYTES = {"f32": 4, "bf16": 2, "f64": 8}
KEY_BYTES = 8
OPERATIONS = ("sum", "mean", "var", "l2", "absmax", "argmax")
LEAST_BYTES = GIB // 16
MOST_SCATTER_BYTES = GIB
MOST_REDUCTION_BYTES = 2 * GIB


@dataclass(frozen=True)
class Scatter:
    """Sums of rows by their keys, which are unsorted int64."""

    dtype: str
    rows: int
    width: int
    groups: int
    data: str = "normal"  # Or "zipf" for skewed keys, or "cancelling" for values in huge pairs.
    on_host: bool = False
    with_deterministic: bool = True  # Whether PyTorch's deterministic mode is timed too.

    def __str__(self) -> str:
        data = "" if self.data == "normal" else f", {self.data}"
        return f"scatter {self.dtype} {self.rows} x {self.width} to {self.groups}{data}"

    @property
    def moved_bytes(self) -> int:
        row_bytes = self.width * ITEM_BYTES[self.dtype]
        return self.rows * (row_bytes + KEY_BYTES) + self.groups * row_bytes


@dataclass(frozen=True)
class Reduction:
    """An operation along some axes of a view."""

    op: str
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    strides: tuple[int, ...] | None = None  # None if it is packed.
    offset: int = 0
    k: int = 0

    def __str__(self) -> str:
        view = f" strides {list(self.strides)} from {self.offset}" if self.strides else ""
        return f"{self.op} {self.dtype} {list(self.shape)}{view} axes {list(self.axes)}"

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.axes)

    @property
    def cells(self) -> int:
        return math.prod(self.shape[axis] for axis in self.kept)

    @property
    def moved_bytes(self) -> int:
        item = ITEM_BYTES[self.dtype]
        cell_bytes = 8 if self.op == "argmax" else item * max(self.k, 1)
        return math.prod(self.shape) * item + self.cells * cell_bytes


Case = Scatter | Reduction

FIXED: dict[str, Case] = {
    "cpu.scatter.f32": Scatter("f32", 200_000, 64, 20_000, "normal", True, False),
    "cpu.scatter.f64": Scatter("f64", 1_200_000, 3, 60_000, "normal", True, False),
    "scatter.f32.64": Scatter("f32", 1 << 22, 64, 1 << 18),
    "scatter.f32.256": Scatter("f32", 1 << 20, 256, 1 << 17),
    "scatter.bf16.1024": Scatter("bf16", 1 << 18, 1024, 1 << 16),
    "scatter.bf16.4096": Scatter("bf16", 1 << 16, 4096, 1 << 13),
    "scatter.sparse": Scatter("bf16", 1 << 13, 4096, 128_256),
    "scatter.zipf": Scatter("f32", 1 << 21, 128, 1 << 17, "zipf"),
    "scatter.cancelling": Scatter("f32", 1 << 22, 64, 1 << 18, "cancelling"),
    "logits.logsumexp": Reduction("logsumexp", "f32", (4096, 128_256), (1,)),
    "logits.topk": Reduction("topk", "f32", (4096, 128_256), (1,), k=40),
    "short.median": Reduction("median", "f32", (1 << 18, 600), (1,)),
}

# The rows that sum up each family of drawn cases, and how many cases it has.
SUMMARIES = {"scatter": ("scatter.worst",), "shapes": ("shapes.geomean", "shapes.worst")}
DRAWS = {"scatter": 50, "shapes": 200}


def packed_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _draw_scatter(random: Random, shrink: int) -> Scatter:
    """The size is that of the rows with their keys, or of the result if that is larger."""
    dtype = random.choice(list(ITEM_BYTES))
    width = int(_log_uniform(random, 1, 8193))
    rows_a_group = _log_uniform(random, 0.1, 10_000)
    size = _log_uniform(random, LEAST_BYTES, MOST_SCATTER_BYTES) / shrink
    row_bytes = width * ITEM_BYTES[dtype]
    rows = math.ceil(size / max(row_bytes + KEY_BYTES, row_bytes / rows_a_group))
    groups = max(1, round(rows / rows_a_group))
    return Scatter(dtype, rows, width, groups, with_deterministic=False)


def _draw_shape(random: Random, rank: int, count: float) -> list[int]:
    """Cuts the logarithm of the count at random, so that short axes are as likely as long ones."""
    cuts = sorted([0, 1, *(random.random() for _ in range(rank - 1))])
    shape = [max(2, round(count ** (high - low))) for low, high in itertools.pairwise(cuts)]
    longest = shape.index(max(shape))
    shape[longest] = max(2, round(count * shape[longest] / math.prod(shape)))
    return shape


def _draw_view(random: Random, case: Reduction) -> Reduction:
    """A transpose, a slice or every other index, of an array up to twice the view's size."""
    rank = len(case.shape)
    if rank > 1 and random.random() < 0.5:
        order = random.choice(list(itertools.permutations(range(rank)))[1:])
        stored = packed_strides([case.shape[axis] for axis in order])
        return replace(case, strides=tuple(stored[order.index(axis)] for axis in range(rank)))
    axis = random.randrange(rank)
    stepped = random.random() < 0.25
    whole = list(case.shape)
    spare = whole[axis] if stepped else random.randint(1, whole[axis])
    whole[axis] += spare
    strides = list(packed_strides(whole))
    offset = random.randint(0, 1 if stepped else spare) * strides[axis]
    strides[axis] *= 2 if stepped else 1
    return replace(case, strides=tuple(strides), offset=offset)


def _draw_reduction(random: Random, shrink: int) -> Reduction:
    op = random.choice(OPERATIONS)
    dtype = random.choice(list(ITEM_BYTES))
    rank = random.randint(1, 4)
    size = _log_uniform(random, LEAST_BYTES, MOST_REDUCTION_BYTES) / shrink
    shape = _draw_shape(random, rank, size / ITEM_BYTES[dtype])
    # PyTorch's argmax takes one axis, or all of them.
    counts = {1, rank} if op == "argmax" else range(1, rank + 1)
    choices = [axes for n in sorted(counts) for axes in itertools.combinations(range(rank), n)]
    case = Reduction(op, dtype, tuple(shape), random.choice(choices))
    return _draw_view(random, case) if random.random() < 0.2 else case


def _shrunk(case: Case, shrink: int) -> Case:
    if isinstance(case, Scatter):
        return replace(case, rows=-(-case.rows // shrink), groups=-(-case.groups // shrink))
    return replace(case, shape=(-(-case.shape[0] // shrink), *case.shape[1:]))


def wants(prefixes: Sequence[str], row_id: str) -> bool:
    return not prefixes or row_id.startswith(tuple(prefixes))


def select(prefixes: Sequence[str], seed: int, shrink: int = 1) -> dict[str, Case]:
    """The cases of the selected rows. A whole name, such as `shapes.17`, selects one drawn case."""
    cases = {name: _shrunk(case, shrink) for name, case in FIXED.items() if wants(prefixes, name)}
    for family, draw in (("scatter", _draw_scatter), ("shapes", _draw_reduction)):
        every = any(wants(prefixes, row_id) for row_id in SUMMARIES[family])
        for name in (f"{family}.{number}" for number in range(DRAWS[family])):
            if every or name in prefixes:
                cases[name] = draw(Random(f"{seed} {name}"), shrink)
    return cases
