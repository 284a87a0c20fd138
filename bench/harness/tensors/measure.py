"""Times one case in turn with PyTorch, and checks its results.

Every result is compared with PyTorch's in float64, to a rounding of the result's type. A sample of
cells is also compared, bit for bit, with the CPU back end on a copy of those cells' elements.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from ctypes import CDLL
from functools import cache, partial
from pathlib import Path
from random import Random

import torch
import torch.utils.deterministic
from torch import Tensor

from harness.results import Row, rounded
from harness.tensors.cases import MOST_REDUCTION_BYTES, Case, Reduction, Scatter, packed_strides
from harness.tensors.library import DTYPES, Plan, load

REPEATS = 7
# A slow case stops repeating after this long.
ENOUGH_SECONDS = 1.0
# What the reference may be off by, as a share of its greatest magnitude.
REFERENCE_ERROR = 1e-10
SAMPLED_CELLS = 32
# A larger cell would take longer to check than to time, and is left to the first comparison.
SAMPLED_BYTES = 4 << 20


class MismatchError(Exception):
    """A result is wrong, so its time means nothing."""


def _median_ms(device: str, *works: Callable[[], object]) -> list[float]:
    """Of each work with the wait for it. They take turns, after one call each to warm up."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None

    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        wait()
        return time.perf_counter() - start

    for work in works:
        seconds(work)
    turns: list[list[float]] = []
    while len(turns) < REPEATS and sum(map(sum, turns)) < ENOUGH_SECONDS:
        turns.append([seconds(work) for work in works])
    return [rounded(1000 * statistics.median(times)) for times in zip(*turns, strict=True)]


@cache
def _normal_values(dtype: str, device: str, size: int) -> Tensor:
    """Every reduction views these."""
    generator = torch.Generator(device).manual_seed(1)
    count = size // DTYPES[dtype].itemsize
    return torch.randn(count, dtype=DTYPES[dtype], device=device, generator=generator)


def _sample(count: int, most: int) -> list[int]:
    """Up to so many indices in order, among them the last and the first."""
    drawn = Random(count).sample(range(count), min(count, most))
    return sorted(set([count - 1, 0, *drawn][:most]))


def _check_close(got: Tensor, want: Tensor) -> None:
    want = want.flatten()
    if got.shape != want.shape:
        raise MismatchError(f"there are {len(got)} results, and PyTorch has {len(want)}")
    if got.is_floating_point():
        size = want.abs()
        allowed = size * torch.finfo(got.dtype).eps + size.max() * REFERENCE_ERROR
        wrong = ~((got - want).abs_() <= allowed)
    else:
        wrong = got != want
    if wrong.any():
        first = int(wrong.byte().argmax())
        raise MismatchError(
            f"{int(wrong.sum())} of {len(got)} results differ from PyTorch's: "
            f"result {first} is {got[first].item()}, not {want[first].item()}"
        )


def _check_bits(got: Tensor, on_cpu: Plan) -> None:
    on_cpu.run()
    got, want = got.flatten().cpu(), on_cpu.results()
    if not torch.equal(got.view(torch.uint8), want.view(torch.uint8)):
        first = int((got != want).byte().argmax())
        raise MismatchError(
            f"the back ends disagree: {got[first].item()} is {want[first].item()} on the CPU"
        )


def _torch_reduce(case: Reduction, x: Tensor) -> Tensor:
    axes: Sequence[int] = case.axes
    calls: dict[str, Callable[[], Tensor]] = {
        "sum": lambda: x.sum(axes),
        "mean": lambda: x.mean(axes),
        "var": lambda: x.var(axes),
        "l2": lambda: torch.linalg.vector_norm(x, dim=axes),
        "absmax": lambda: torch.linalg.vector_norm(x, math.inf, dim=axes),
        "argmax": lambda: x.argmax(axes[0] if case.kept else None),
        "logsumexp": lambda: x.logsumexp(axes),
        "topk": lambda: x.topk(case.k, axes[0]).values,
        "median": lambda: x.median(axes[0]).values,
    }
    return calls[case.op]()


def _reference(case: Reduction, x: Tensor) -> Tensor:
    if case.op == "median":  # PyTorch gives the lower of the middle two, and Warpfold their mean.
        return (_torch_reduce(case, x).double() - _torch_reduce(case, -x).double()) / 2
    if case.op == "argmax":
        return _torch_reduce(case, x)
    return _torch_reduce(case, x.double())


def _check_sampled_cells(library: CDLL, case: Reduction, x: Tensor, got: Tensor) -> None:
    cell_bytes = x.numel() // case.cells * x.element_size()
    cells = _sample(case.cells, min(SAMPLED_CELLS, SAMPLED_BYTES // cell_bytes))
    if not cells:
        return
    extents = [case.shape[axis] for axis in case.kept]
    places = list(zip(packed_strides(extents), extents, strict=True))
    by_cell = x.permute(*case.kept, *case.axes)
    copies = [by_cell[tuple(cell // step % extent for step, extent in places)] for cell in cells]
    copy = torch.stack(copies).reshape(len(cells), -1).cpu()
    _check_bits(got.view(case.cells, -1)[cells], Plan(library, case.op, copy, axes=[1], k=case.k))


def _measure_reduction(library: CDLL, name: str, case: Reduction, device: str, shrink: int) -> Row:
    # A view spans up to twice its size, and its extents are rounded.
    values = _normal_values(
        case.dtype, device, max(MOST_REDUCTION_BYTES * 9 // 4 // shrink, 1 << 22)
    )
    x = values.as_strided(case.shape, case.strides or packed_strides(case.shape), case.offset)
    plan = Plan(library, case.op, x, axes=case.axes, k=case.k)
    ms, baseline_ms = _median_ms(device, plan.run, partial(_torch_reduce, case, x))
    _check_close(plan.results(), _reference(case, x))
    _check_sampled_cells(library, case, x, plan.results())
    return Row(name, ms, baseline_ms)


def _index_add(x: Tensor, keys: Tensor, groups: int) -> Tensor:
    return x.new_zeros(groups, x.shape[1]).index_add_(0, keys, x)


def _scatter_data(case: Scatter, device: str) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, their keys, and the sums in float64."""
    torch.manual_seed(1)
    x = torch.randn(case.rows, case.width, dtype=DTYPES[case.dtype], device=device)
    if case.data == "zipf":  # Key k is drawn in proportion to about 1 / (k + 1).
        powers = (case.groups + 1) ** torch.rand(case.rows, dtype=torch.float64, device=device)
        keys = (powers.long() - 1).clamp_(0, case.groups - 1)
    else:
        keys = torch.randint(case.groups, (case.rows,), device=device)
    if case.data != "cancelling":
        return x, keys, _index_add(x.double(), keys, case.groups)

    # A quarter of the rows are huge, in opposite pairs that share a key.
    first, second = torch.randperm(case.rows, device=device)[: case.rows // 8 * 2].view(2, -1)
    huge = x[first] * 2.0**60
    keys[second] = keys[first]
    x[first] = x[second] = 0
    sums = _index_add(x.double(), keys, case.groups)
    x[first], x[second] = huge, -huge
    return x, keys, sums


def _check_sampled_groups(library: CDLL, x: Tensor, keys: Tensor, got: Tensor) -> None:
    groups = keys.new_tensor(sorted({int(keys[-1]), *_sample(len(got), SAMPLED_CELLS)}))
    columns = keys.new_tensor(_sample(x.shape[1], 8))
    numbers = keys.new_full((len(got),), -1)
    numbers[groups] = torch.arange(len(groups), device=keys.device)
    sampled_keys = numbers[keys]
    rows = (sampled_keys >= 0).nonzero()
    copy, copied_keys = x[rows, columns].cpu(), sampled_keys[rows.flatten()].cpu()
    on_cpu = Plan(library, "sum", copy, keys=copied_keys, groups=len(groups))
    _check_bits(got[groups[:, None], columns], on_cpu)


def _measure_scatter(library: CDLL, name: str, case: Scatter, device: str) -> Row:
    x, keys, sums = _scatter_data(case, device)
    plan = Plan(library, "sum", x, keys=keys, groups=case.groups)
    baseline = partial(_index_add, x, keys, case.groups)
    ms, baseline_ms = _median_ms(device, plan.run, baseline)
    _check_close(plan.results(), sums)
    _check_sampled_groups(library, x, keys, plan.results().view(case.groups, case.width))
    row = Row(name, ms, baseline_ms)
    if case.with_deterministic:
        torch.utils.deterministic.fill_uninitialized_memory = False  # It would only slow that mode.
        # This is use_deterministic_algorithms(), without the seconds that its imports take.
        torch.set_deterministic_debug_mode("error")
        try:
            row.peers["PyTorch, deterministic"] = _median_ms(device, baseline)[0]
        finally:
            torch.set_deterministic_debug_mode("default")
    return row


def measure(library: Path, name: str, case: Case, device: str, shrink: int) -> Row:
    torch.set_num_threads(1)
    if isinstance(case, Reduction):
        return _measure_reduction(load(library), name, case, device, shrink)
    return _measure_scatter(load(library), name, case, "cpu" if case.on_host else device)
