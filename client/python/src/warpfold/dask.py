"""Exact reductions of Dask arrays, over any number of machines. It needs `warpfold[dask]`.

Each chunk becomes an exact state, in its worker or on a server near it, and the states merge in a
tree. The bits are those of a single request, for any chunking. A task keeps nothing on a server, so
Dask is free to repeat or move it.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from typing_extensions import Unpack

try:
    import dask.array as da
    from dask.base import is_dask_collection, tokenize
    from dask.core import flatten
    from dask.highlevelgraph import HighLevelGraph
except ImportError as error:
    raise ImportError("warpfold.dask needs Dask: pip install 'warpfold[dask]'") from error

from warpfold._arrays.element_types import numpy_type, type_name
from warpfold._arrays.labels import check_labels
from warpfold._arrays.libraries import is_instance
from warpfold._arrays.reading import as_local, unwrap
from warpfold._errors import InvalidArgumentError
from warpfold._process.functions import HERE, InProcess
from warpfold._reductions.inputs import File, Input, Resident
from warpfold._reductions.keywords import Between, Operation, ReduceOptions, check_keywords
from warpfold._reductions.operations import TRAITS, Operations
from warpfold._reductions.reduction import as_integers_if_blank, count_groups
from warpfold._reductions.results import Results
from warpfold._reductions.shapes import check_shapes, check_weights, paired_axes
from warpfold._reductions.spec import Spec
from warpfold._service.connection import ConnectionOptions
from warpfold._service.metadata import Headers, headers_of, settled
from warpfold._service.server_choice import Servers

__all__ = ["Reducer"]

T = TypeVar("T")
Index = tuple[int, ...]
Axes = Sequence[int | None]
Graph = dict[Any, Any]


class Reducer(Operations[da.Array]):
    """Has the operations of `Client`, for whole arrays, axes and keys. They give lazy Dask arrays.

    A task prefers those of `servers` that are on its worker's machine, and turns to the others if
    they are unavailable. With none, each worker calls what `Client()` would there. A merge takes up
    to `split_every` states. The other keywords go to each worker's `Client`, but a function for
    `metadata` is asked here, when an operation is called.

    With `in_process`, the workers do the work themselves, and there is no server.
    """

    def __init__(
        self,
        servers: str | Sequence[str] = (),
        *,
        in_process: bool = False,
        split_every: int = 8,
        **options: Unpack[ConnectionOptions],
    ) -> None:
        check_keywords(options, ConnectionOptions.__optional_keys__)
        if split_every < 2:
            raise InvalidArgumentError(f"split_every is {split_every}, but must be at least 2")
        addresses = (servers,) if isinstance(servers, str) else (*servers,)
        if in_process and (addresses or options):
            raise InvalidArgumentError("in_process takes no servers, and no keywords of Client")
        self._metadata = settled(options.pop("metadata", None))
        self._servers = _Workers() if in_process else Servers(addresses, options)
        self._split_every = split_every

    def reduce(
        self,
        a: Input,
        ops: Operation | Sequence[Operation],
        *,
        b: Input | None = None,
        **options: Unpack[ReduceOptions],
    ) -> dict[str, da.Array]:
        """Several operations that share one pass, if they are computed together.

        Keys without `groups` are read at once, to find their largest.
        """
        timeout = options.pop("timeout", None)
        metadata = headers_of(self._metadata, options.pop("metadata", None))
        spec = Spec.of(ops, options)
        options.pop("keepdims", None)
        if options.get("offsets") is not None or options.get("block") is not None:
            raise InvalidArgumentError("a Dask array is grouped by axis or by keys")
        arrays = _take_arrays(a, b, options)
        check_weights(spec, {role: each.shape for role, each in arrays.items()})
        x = arrays["a"]
        spec = spec.for_elements(x.dtype.name)
        options["dtype"] = spec.dtype  # As a name, it needs no library to be unpickled.
        reduced = _reduced_axes(spec, arrays)
        leading: Index = ()
        if "keys" in arrays:
            groups = options.get("groups")
            options["groups"] = groups = _count_groups(arrays["keys"]) if groups is None else groups
            leading = (groups,)
        _check_chunks(spec, x, reduced)

        job = _Job(self._servers, spec.ops, tuple(arrays), options, timeout, metadata)
        token = tokenize(job, self._split_every, *(each.name for each in arrays.values()))
        kept = tuple(axis for axis in range(x.ndim) if axis not in reduced)
        graph = _Tree(job, token, arrays, kept, self._split_every).build()
        inputs: list[Any] = [*arrays.values()]
        layers = HighLevelGraph.from_collections(f"warpfold-{token}", graph, inputs)
        chunks = tuple((size,) for size in leading) + tuple(x.chunks[axis] for axis in kept)
        results = {
            op: _result(op, token, layers, chunks, len(leading), spec, x.dtype) for op in spec.ops
        }
        if spec.keepdims:
            return {op: each[spec.kept_axes(op, x.ndim)] for op, each in results.items()}
        return results


@dataclass(frozen=True)
class _Workers:
    """Stands in for `Servers` where each worker reduces its own chunks."""

    def run(self, turn: int, work: Callable[[InProcess], T]) -> T:
        return work(HERE)


@dataclass(frozen=True)
class _Job:
    """The tasks of one reduction. In `options`, a `Between` lacks its values."""

    servers: Servers | _Workers
    ops: tuple[str, ...]
    roles: tuple[str, ...]
    options: ReduceOptions
    timeout: float | None
    metadata: Headers = field(repr=False)  # Dask shows the repr of each task.

    def whole(self, turn: int, region: str, *chunks: Any) -> Results:
        results: Results = self._run("reduce", turn, region, chunks)
        return results

    def part(self, turn: int, region: str, shape: Index, origin: Index, *chunks: Any) -> bytes:
        state: bytes = self._run("partial", turn, region, chunks, global_shape=shape, origin=origin)
        return state

    def combine(self, turn: int, *states: bytes) -> bytes:
        state: bytes = self._call("merge_partial", turn, states=states)
        return state

    def finish(self, turn: int, *states: bytes) -> Results:
        results: Results = self._call("merge", turn, states=states)
        return results

    def _call(self, method: str, turn: int, **arguments: Any) -> Any:
        arguments |= {"timeout": self.timeout, "metadata": self.metadata}
        return self.servers.run(turn, lambda client: getattr(client, method)(**arguments))

    def _run(self, method: str, turn: int, region: str, chunks: Sequence[Any], **more: Any) -> Any:
        arguments = {**self.options, **dict(zip(self.roles, chunks, strict=True)), **more}
        if isinstance(where := self.options.get("where"), Between):
            arguments["where"] = Between(arguments["where"], where.min, where.max)
        try:
            return self._call(method, turn, ops=self.ops, **arguments)
        except InvalidArgumentError as error:
            if region:
                error.args = (f"in the input's [{region}]: {error}",)
            raise


@dataclass(frozen=True)
class _Tree:
    """Builds the tasks. The chunks that share their place on the kept axes form a column.

    Columns share no group, so each is a whole of its own with its own tree. That keeps states
    small, and leaves the results spread over the cluster.
    """

    job: _Job
    token: str
    arrays: dict[str, da.Array]
    kept: Index
    split_every: int

    def build(self) -> Graph:
        graph: Graph = {}
        turns = itertools.count()
        numblocks = self.arrays["a"].numblocks
        starts = [[0, *itertools.accumulate(sizes)] for sizes in self.arrays["a"].chunks]
        for column in itertools.product(*(range(numblocks[axis]) for axis in self.kept)):
            self._add_column(graph, dict(zip(self.kept, column, strict=True)), starts, turns)
        return graph

    def _add_column(
        self, graph: Graph, column: dict[int, int], starts: list[list[int]], turns: Any
    ) -> None:
        x, job, place = self.arrays["a"], self.job, tuple(column.values())
        axes = range(x.ndim)
        shape = tuple(x.chunks[i][column[i]] if i in column else x.shape[i] for i in axes)
        ends = {i: starts[i][block : block + 2] for i, block in column.items()}
        region = ", ".join("{}:{}".format(*ends[i]) if i in column else ":" for i in axes)
        region = region if shape != x.shape else ""
        blocks = [
            *itertools.product(
                *([column[i]] if i in column else range(x.numblocks[i]) for i in axes)
            )
        ]
        root = (f"warpfold-{self.token}", *place)
        if len(blocks) == 1:
            graph[root] = (
                functools.partial(job.whole, next(turns), region),
                *self._keys(blocks[0]),
            )
            return

        level = []
        for block in blocks:
            origin = tuple(0 if i in column else starts[i][block[i]] for i in axes)
            task = functools.partial(job.part, next(turns), region, shape, origin)
            level.append((f"warpfold-state-{self.token}", *block))
            graph[level[-1]] = (task, *self._keys(block))
        while len(level) > self.split_every:
            below, level = level, []
            for first in range(0, len(below), self.split_every):
                turn = next(turns)
                level.append((f"warpfold-merge-{self.token}", turn))
                states = below[first : first + self.split_every]
                graph[level[-1]] = (functools.partial(job.combine, turn), *states)
        graph[root] = (functools.partial(job.finish, next(turns)), *level)

    def _keys(self, block: Index) -> list[tuple[Any, ...]]:
        """The chunk of each array that goes with this block of `a`."""
        return [
            (name, *(0 if axis is None else block[axis] for axis in axes))
            for name, axes in self._inputs
        ]

    @functools.cached_property
    def _inputs(self) -> list[tuple[str, Axes]]:
        axes = _axes_in_a(self.arrays)
        return [(_key_name(each), axes[role]) for role, each in self.arrays.items()]


def _axes_in_a(arrays: dict[str, da.Array]) -> dict[str, Axes]:
    """For each axis of each array, the axis of `a` that it runs along; None if it is repeated."""
    shape = arrays["a"].shape
    return {
        role: paired_axes(shape, each.shape) if role == "b" else range(each.ndim)
        for role, each in arrays.items()
    }


def _key_name(x: da.Array) -> str:
    """The name in the keys of its chunks. Under query planning, that is not `x.name`."""
    name: str = next(flatten(x.__dask_keys__()))[0]
    return name


def _take_arrays(a: Input, b: Input | None, options: ReduceOptions) -> dict[str, da.Array]:
    """Moves the arrays out of `options`, slices their rows, and chunks them all like `a`."""
    where, rows = options.pop("where", None), options.pop("rows", None)
    if isinstance(where, Between):
        options["where"] = Between((), where.min, where.max)
        where = where.values
    given = {"a": a, "b": b, "keys": options.pop("keys", None), "where": where}
    arrays = {role: _as_dask(role, each) for role, each in given.items() if each is not None}
    check_shapes({role: each.shape for role, each in arrays.items()})
    axes = _axes_in_a(arrays)
    check_labels(given, axes)
    if rows is not None:
        whole = {"b"} if 0 not in axes.get("b", ()) else set()  # It serves every row.
        arrays = {role: x if role in whole else x[rows] for role, x in arrays.items()}
        axes = _axes_in_a(arrays)
    chunks = arrays["a"].chunks
    return {
        role: _rechunk(each, tuple((1,) if axis is None else chunks[axis] for axis in axes[role]))
        for role, each in arrays.items()
    }


def _rechunk(x: da.Array, chunks: tuple[Index, ...]) -> da.Array:
    # Dask's own leaves an empty array as it is.
    cut: da.Array = x.rechunk(chunks) if x.size else da.zeros(x.shape, dtype=x.dtype, chunks=chunks)
    return cut


def _as_dask(role: str, given: Input) -> da.Array:
    if isinstance(given, Resident | File):
        raise InvalidArgumentError("a Dask reduction cannot read a resident array or a File")
    array = unwrap(given)
    if not isinstance(array, da.Array):
        if is_dask_collection(array):
            raise InvalidArgumentError(
                f"{role} is a Dask {type(array).__name__}, whose conversion could lose nulls and "
                "round integers; make a Dask array of it, masked if it has nulls"
            )
        if not _can_be_sliced(array):
            local = as_local(role, array)
            array = (as_integers_if_blank(local) if role == "keys" else local).to_numpy()
        array = da.from_array(array, asarray=False)
    try:
        type_name(array.dtype)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"bad {role}: {error}") from None
    if _is_swapped_bfloat16(array.dtype):
        raise InvalidArgumentError(
            f"{role} is big-endian bfloat16, which does not survive pickling; make it native "
            "before making a Dask array of it"
        )
    if any(map(math.isnan, array.shape)):
        raise InvalidArgumentError("the chunks' sizes are unknown; call compute_chunk_sizes()")
    converted: da.Array = array
    return converted


def _can_be_sliced(array: Any) -> bool:
    """Whether tasks may read it a chunk at a time, as they can an array of Zarr or HDF5."""
    # A netCDF variable is not safe for threads, and its dtype is that of its packed form.
    if is_instance(array, "netCDF4", "Variable") or is_instance(array, "pandas", "Series", "Index"):
        return False
    if isinstance(array, np.ndarray | np.generic):
        return type(array) in (np.ndarray, np.memmap) and not _is_swapped_bfloat16(array.dtype)
    return isinstance(getattr(array, "dtype", None), np.dtype) and hasattr(array, "shape")


def _is_swapped_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.name == "bfloat16" and not dtype.isnative


def _reduced_axes(spec: Spec, arrays: dict[str, da.Array]) -> set[int]:
    rank = arrays["a"].ndim
    if spec.axis is None:
        return set(range(arrays["keys"].ndim if "keys" in arrays else rank))
    axes = list(spec.axis)
    reduced = {axis % rank for axis in axes if -rank <= axis < rank}
    if len(reduced) < len(axes):
        raise InvalidArgumentError(f"{axes} are not distinct axes of an array that has {rank}")
    return reduced


def _count_groups(keys: da.Array) -> int:
    if keys.dtype.kind not in "iu":
        raise InvalidArgumentError(f"keys must be integers, not {keys.dtype}")
    counts = keys.map_blocks(_groups_of_chunk, chunks=(1,) * keys.ndim, dtype=np.int64)
    return int(counts.compute().max())


def _groups_of_chunk(keys: Any) -> Any:
    return np.full((1,) * keys.ndim, count_groups(as_local("keys", keys)))


def _check_chunks(spec: Spec, x: da.Array, reduced: set[int]) -> None:
    for op in spec.without_state():
        if TRAITS[op].state == "with a range" and math.prod(x.numblocks) > 1:
            raise InvalidArgumentError("a histogram of several chunks needs a range")
        if cut := {axis: -1 for axis in sorted(reduced) if x.numblocks[axis] > 1}:
            raise InvalidArgumentError(
                f"{op} has no partial state, so a group must lie in one chunk; rechunk({cut})"
            )


def _result(
    op: str,
    token: str,
    layers: HighLevelGraph,
    chunks: tuple[Index, ...],
    leading: int,
    spec: Spec,
    dtype: np.dtype[Any],
) -> da.Array:
    """The array of one operation's values, picked from the results of each column."""
    columns = [*itertools.product(*(range(len(sizes)) for sizes in chunks[leading:]))]
    last = tuple((extent,) for extent in spec.last_axis(op))
    places = {(0,) * leading + column + (0,) * len(last): column for column in columns}
    if TRAITS[op].last_axis == "edges":
        chunks, places = (), {(0,): columns[0]}
    result_type = spec.result_type(op, dtype.name)
    template = _template(f"{op}-{token}", chunks + last, numpy_type(result_type))
    name, source = _key_name(template), f"warpfold-{token}"
    pick = functools.partial(_pick, op, result_type)
    layer: Graph = {(name, *place): (pick, (source, *column)) for place, column in places.items()}
    graph = HighLevelGraph({**layers.layers, name: layer}, {**layers.dependencies, name: {source}})
    rebuild, arguments = template.__dask_postpersist__()
    result: da.Array = rebuild(graph, *arguments)
    return result


def _template(name: str, chunks: tuple[Index, ...], dtype: np.dtype[Any]) -> da.Array:
    """An array with keys of its own, to be rebuilt on another graph.

    Under query planning `da.Array` takes no graph, but every collection can be rebuilt on one.
    """
    blank = da.empty(tuple(map(sum, chunks)), dtype=dtype, chunks=chunks)
    meta = np.empty((0,) * len(chunks), dtype)
    template: da.Array = blank.map_blocks(np.copy, name=name, dtype=dtype, meta=meta)
    return template


def _pick(op: str, dtype: str, results: Results) -> Any:
    value = results[op]
    if not isinstance(value, np.ndarray | np.generic):  # It is of a chunk on a GPU.
        return as_local(op, value).to_numpy()
    # NumPy's masked constant is a float64, and would round the integers that it is joined with.
    return np.ma.MaskedArray(np.zeros((), dtype), True) if value is np.ma.masked else value
