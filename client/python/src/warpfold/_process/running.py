"""Plans and runs one checked reduction."""

import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold._arrays.borrowed import Borrowed
from warpfold._arrays.element_types import LONG_NAMES, SHORT_NAMES
from warpfold._arrays.local import Local
from warpfold._arrays.reading import as_local
from warpfold._errors import InvalidArgumentError
from warpfold._process.extension import native
from warpfold._process.libraries import Library, library_of
from warpfold._process.operands import Array, Operands, common_gpu, slice_rows
from warpfold._reductions.operations import TRAITS
from warpfold._reductions.reduction import Reduction, count_groups
from warpfold._reductions.results import Execution, Result, Results
from warpfold._reductions.spec import Spec

_THREADS = "WARPFOLD_CPU_THREADS"


def results_of(reduction: Reduction) -> Results:
    start = time.perf_counter()
    spec, arrays = reduction.spec, _arrays(reduction)
    gpu = common_gpu(arrays)
    keys = arrays.get("keys")
    if spec.groups is None and keys is not None:
        spec = dataclasses.replace(spec, groups=_count_groups(keys, gpu))
    library = library_of(arrays["a"])
    results = _run(library.adapt(spec, arrays["a"].dtype), arrays, gpu, library)
    return Results(map(reduction.keep_axes, results), execution(gpu, start), library.all_true)


def state_of(
    reduction: Reduction, global_shape: Sequence[int] | None, origin: Sequence[int]
) -> bytes:
    arrays = _arrays(reduction)
    operands = Operands(arrays, reduction.spec.bounds)
    plan = _plan(reduction.spec, operands, common_gpu(arrays))
    stream = library_of(arrays["a"]).begin(operands.borrowed)
    return plan.save_state(operands.addresses, global_shape, origin, stream)


def execution(gpu: int | None, start: float) -> Execution:
    return Execution(
        backend="cpu" if gpu is None else "cuda",
        instance="",
        batch_size=1,
        queue_seconds=0.0,
        compute_seconds=time.perf_counter() - start,
    )


def _arrays(reduction: Reduction) -> dict[str, Array]:
    arrays = {role: x for role, x in reduction.sources.items() if isinstance(x, Local | Borrowed)}
    return arrays if reduction.spec.rows is None else slice_rows(arrays, reduction.spec.rows)


def _count_groups(keys: Array, gpu: int | None) -> int:
    """For keys that `Reduction` could not read. The plan refuses those that are not integers."""
    if not isinstance(keys, Borrowed) or "int" not in keys.dtype or not keys.size:
        return 0
    [largest] = _run(Spec(ops=("max",)), {"a": keys}, gpu, library_of(keys))
    return count_groups(as_local("keys", largest.values))


def _plan(spec: Spec, operands: Operands, gpu: int | None) -> "native.Plan":
    return native.Plan(
        spec.ops,
        operands.described,
        cuda=gpu,
        threads=_threads(),
        axes=spec.axis,
        block=spec.block,
        groups=spec.groups,
        bounds=operands.bounds,
        result_dtype=SHORT_NAMES[spec.dtype or "float64"],
        nan=spec.nan,
        range=spec.range,
        **spec.plain_options(),
    )


def _threads() -> int:
    text = os.environ.get(_THREADS) or "0"
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidArgumentError(f"{_THREADS} is {text!r}, but must be a number of threads")
    return int(text)


def _run(spec: Spec, arrays: dict[str, Array], gpu: int | None, library: Library) -> list[Result]:
    operands = Operands(arrays, spec.bounds)
    plan = _plan(operands.follow_memory(spec) if gpu is None else spec, operands, gpu)
    kinds = [(shape, LONG_NAMES[dtype]) for dtype, shape in plan.results]
    values = [library.empty(*kind) for kind in kinds]
    masks = [
        library.empty(shape, "bool") if _may_be_null(op, spec, arrays) else (None, 0)
        for op, (shape, _) in zip(spec.ops, kinds, strict=True)
    ]
    # Freed on return, it goes back to the library's pool in the stream's order.
    scratch = (None, 0) if gpu is None else library.empty((plan.scratch_bytes,), "uint8")
    stream = library.begin(operands.borrowed)
    try:
        outputs, validity = [at for _, at in values], [at for _, at in masks]
        plan.run(operands.addresses, outputs, stream, scratch[1], 0, validity)
    finally:
        library.end()
    results = []
    for op, (shape, dtype), (array, _), (mask, _) in zip(
        spec.ops, kinds, values, masks, strict=True
    ):
        valid = None if mask is None else library.finish(mask, shape, "bool", op)
        if TRAITS[op].yields == "element" and "int" in dtype:
            _check_holds_nulls(op, valid, library)
        results.append(result(op, library.finish(array, shape, dtype, op), valid))
    return results


def result(op: str, values: Any, valid: Any) -> Result:
    """Only NumPy's mask is looked at, since that of a GPU would have to be waited for."""
    return Result(op, values, None if isinstance(valid, np.ndarray) and valid.all() else valid)


def _may_be_null(op: str, spec: Spec, arrays: dict[str, Array]) -> bool:
    if op not in ("min", "max"):
        return TRAITS[op].nullable
    # Telling when these cannot be null spares an integer one the wait in `_check_holds_nulls`.
    a = arrays["a"]
    plain = isinstance(a, Borrowed) and "float" not in a.dtype and len(arrays) == 1
    return not plain or 0 in a.shape or spec.nan == "skip"


def _check_holds_nulls(op: str, valid: Any, library: Library) -> None:
    if valid is None or isinstance(valid, np.ndarray):
        return
    if not as_local(op, valid).data.all():
        raise InvalidArgumentError(
            f"{op} is undefined for a group with too few elements, and an integer array of "
            f"{library.name} cannot show that; ask for arg{op}, which is -1 there"
        )
