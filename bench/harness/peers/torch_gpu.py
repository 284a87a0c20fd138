"""PyTorch on the GPU, with the shapes and data of kernel_bench and group_bench.

Results stay in GPU memory. Each is checked against the same work in another precision.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.utils.deterministic
from torch import Tensor

from harness.peers.timing import Figure, UnavailableError, median_ms
from harness.results import GIB

TOLERANCE = 1e-3  # Of the greatest magnitude in a result.
KEYED = 1 << 26
TETRAHEDRA = 1 << 22
GRID_SIDE = 90


@dataclass(frozen=True)
class Case:
    work: Callable[..., Tensor | Sequence[Tensor]]  # Of the arrays, and then the index.
    dtype: torch.dtype = torch.float32
    bytes: int = GIB  # Of each array.
    arrays: int = 1
    heavy: bool = False
    index: Callable[[int], Tensor] | None = None  # Makes keys or offsets for so many values.


def total(x: Tensor, *axes: int) -> Tensor:
    """A sum in at least f32, since one in 16 bits would keep few digits."""
    return x.sum(axes or None, dtype=torch.promote_types(x.dtype, torch.float32))


def describe(x: Tensor) -> Sequence[Tensor]:
    """Four calls, which leave out the counts of NaNs and infinities."""
    return *x.aminmax(), *torch.std_mean(x), torch.linalg.vector_norm(x), x.count_nonzero()


def squared_error(a: Tensor, b: Tensor) -> Tensor:
    return torch.nn.functional.mse_loss(a, b, reduction="sum")


def zipf_offsets(count: int) -> Tensor:
    lengths = torch.empty(count // 64).uniform_(2**-12, 1).pow(-2).long() - 1
    ends = lengths.cumsum(0)
    return torch.cat([ends.new_zeros(1), ends[ends < count], ends.new_full((1,), count)])


def mesh_keys(count: int) -> Tensor:
    """The four nodes of each tetrahedron, for values with three components."""
    cubes = GRID_SIDE - 1
    steps = itertools.permutations((1, GRID_SIDE, GRID_SIDE**2))
    paths = torch.tensor([[0, *itertools.accumulate(order)] for order in steps])
    tetrahedron = torch.arange(count // 12)
    cube = tetrahedron // 6
    corner = cube % cubes + (cube // cubes % cubes + cube // cubes**2 * GRID_SIDE) * GRID_SIDE
    return (corner[:, None] + paths[tetrahedron % 6]).flatten().int()


def scatter(groups: int, dtype: torch.dtype = torch.float32, *, heavy: bool = False) -> Case:
    return Case(
        lambda x, keys: x.new_zeros(groups).index_add_(0, keys, x),
        dtype,
        KEYED * dtype.itemsize,
        heavy=heavy,
        index=lambda count: torch.randint(groups, (count,), dtype=torch.int32),
    )


CASES = {
    "sum.f32": Case(total, bytes=4 * GIB),
    "sum.f64": Case(total, torch.float64, 4 * GIB),
    "sum.bf16": Case(total, torch.bfloat16, 4 * GIB),
    "sum.f16": Case(total, torch.float16, 4 * GIB),
    "argmax.f32": Case(torch.argmax),
    "sse.f32": Case(squared_error, arrays=2),
    "sse.f64": Case(squared_error, torch.float64, arrays=2),
    "describe.f32": Case(describe),
    "any_zero.block512": Case(lambda x: ~x.view(-1, 512).all(1)),
    "rows.8": Case(lambda x: total(x.view(-1, 8), 1)),
    "rows.64": Case(lambda x: total(x.view(-1, 64), 1)),
    "rows.512": Case(lambda x: total(x.view(-1, 512), 1)),
    "rows.512.f64": Case(lambda x: total(x.view(-1, 512), 1), torch.float64),
    "rows.512.bf16": Case(lambda x: total(x.view(-1, 512), 1), torch.bfloat16),
    "rows.huge": Case(lambda x: total(x.view(16, -1), 1)),
    "rows.var.512": Case(lambda x: x.view(-1, 512).var(1)),
    "rows.argmax.512": Case(lambda x: x.view(-1, 512).argmax(1)),
    "columns.4": Case(lambda x: total(x.view(-1, 4), 0)),
    "columns.512": Case(lambda x: total(x.view(-1, 512), 0)),
    "columns.short": Case(lambda x: total(x.view(64, -1), 0)),
    "channels.64": Case(lambda x: total(x.view(-1, 64, 1024), 0, 2)),
    "segments.skewed": Case(
        lambda x, offsets: torch.segment_reduce(x, "sum", offsets=offsets, unsafe=True),
        index=zipf_offsets,
    ),
    "median.f32": Case(torch.median),
    "histogram.f32": Case(lambda x: x.histc(256, -4, 4)),
    "topk.f32": Case(lambda x: x.topk(100).values),
    "logsumexp.f32": Case(lambda x: x.logsumexp(0)),
    "keys.16": scatter(16),
    "keys.4096": scatter(4096),
    "keys.4m": scatter(1 << 22),
    "keys.4m.heavy": scatter(1 << 22, heavy=True),
    "keys.4m.f64": scatter(1 << 22, torch.float64),
    "keys.mesh": Case(
        lambda x, keys: x.new_zeros(GRID_SIDE**3, 3).index_add_(0, keys, x.view(-1, 3)),
        torch.float64,
        TETRAHEDRA * 4 * 3 * 8,
        index=mesh_keys,
    ),
}


CASES["keys.mesh.sorting"] = CASES["keys.mesh"]


def random_array(case: Case) -> Tensor:
    z = torch.randn(case.bytes // case.dtype.itemsize, dtype=case.dtype)
    return (4 * z).exp().copysign(torch.randn_like(z)) if case.heavy else z


def finished(case: Case, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    results = case.work(*inputs)
    if inputs[0].is_cuda:
        torch.cuda.synchronize()
    return [results] if isinstance(results, Tensor) else results


def agree(expected: Sequence[Tensor], results: Sequence[Tensor]) -> bool:
    return all(
        (got.double() - want.double()).abs().max() <= TOLERANCE * want.double().abs().max()
        for got, want in zip(results, expected, strict=True)
    )


def measure_case(row_id: str, case: Case, device: str) -> Iterator[Figure]:
    torch.manual_seed(1)
    with torch.device(device):
        arrays = [random_array(case) for _ in range(case.arrays)]
        index = [case.index(len(arrays[0]))] if case.index else []
    other = torch.float32 if case.dtype == torch.float64 else torch.float64
    is_right = partial(agree, finished(case, [x.to(other) for x in arrays] + index))
    work = partial(finished, case, arrays + index)

    yield Figure(row_id, "PyTorch", median_ms(row_id, work, is_right))
    if row_id.startswith("keys."):
        torch.set_deterministic_debug_mode("error")
        ms = median_ms(row_id, work, is_right)
        torch.set_deterministic_debug_mode("default")
        yield Figure(row_id, "PyTorch, deterministic", ms)


def measure(ids: Sequence[str]) -> Iterator[Figure]:
    if not torch.cuda.is_available():
        raise UnavailableError("PyTorch sees no GPU")
    torch.utils.deterministic.fill_uninitialized_memory = False  # It would only slow that mode.
    for row_id in ids:
        if row_id in CASES:
            yield from measure_case(row_id, CASES[row_id], "cuda")
