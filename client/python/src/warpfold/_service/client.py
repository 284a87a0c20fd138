"""The client."""

import functools
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

from numpy.typing import NDArray
from typing_extensions import Self, Unpack

from warpfold import _pb as pb
from warpfold._arrays.element_types import numpy_type
from warpfold._arrays.local import Local
from warpfold._errors import Error, InvalidArgumentError, UnavailableError
from warpfold._reductions.inputs import Input, Metadata, Resident, as_source
from warpfold._reductions.keywords import Operation, Options, ReduceOptions, Request, check_keywords
from warpfold._reductions.operations import Operations
from warpfold._reductions.reduction import LookUp, Purpose, Reduction
from warpfold._reductions.results import Results, Value
from warpfold._reductions.states import check_place, listed
from warpfold._service import calls, framing, striping
from warpfold._service.connection import Call, Connection, ConnectionOptions, Retry, default_address
from warpfold._service.encoding import encode_input
from warpfold._service.enums import OPERATION_NAMES
from warpfold._service.metadata import headers_of, settled
from warpfold._service.nulls import filter_out_nulls
from warpfold._service.queries import Aggregate, Condition, QueryOptions, encode_query
from warpfold._service.replies import Reply, as_resident, join_array
from warpfold._service.tables import (
    TableInfo,
    as_table_info,
    import_arrow,
    join_table,
    put_table,
)
from warpfold._service.wire_request import WireRequest


@dataclass(frozen=True, kw_only=True)
class ServerInfo:
    """A server, its device and its limits. The limits are named as in the proto file."""

    version: str
    instance: str
    backend: str
    device: str
    device_memory_bytes: int
    operations: tuple[Operation, ...]
    reads_files: bool
    limits: Mapping[str, float]


class Client(Operations[Value]):
    """Calls one Warpfold server. Threads may share it, but forked processes may not.

    The address is HOST:PORT or unix:PATH; by default, $WARPFOLD_SERVER or else 127.0.0.1:50051.
    It connects at the first call. An array must not change while a call is reading it.
    """

    def __init__(self, address: str | None = None, **options: Unpack[ConnectionOptions]) -> None:
        check_keywords(options, ConnectionOptions.__optional_keys__)
        count = options.get("connections", 1)
        if count < 1:
            raise InvalidArgumentError(f"connections is {count}, but must be at least 1")
        self.address = address or default_address()
        self._timeout = options.get("timeout")
        self._retry = options.get("retry", Retry())
        self._metadata = settled(options.get("metadata"))
        self._connections = [Connection(self.address, options) for _ in range(count)]
        self._main = self._connections[0]
        self._batch_limit = 0

    def close(self) -> None:
        """Cancels the calls under way and disconnects. Resident arrays stay on the server."""
        for connection in self._connections:
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"warpfold.Client({self.address!r})"

    def reduce(
        self,
        a: Input,
        ops: Operation | Sequence[Operation],
        *,
        b: Input | None = None,
        **options: Unpack[ReduceOptions],
    ) -> Results:
        """Computes several operations in one pass. Those on one array read `a`."""
        call = self._call(options.pop("timeout", None), options.pop("metadata", None))
        reduction = _checked(a, ops, b, options, self._look_up(call))
        return self._run(WireRequest(reduction), call).as_results(reduction)

    @overload
    def batch(
        self,
        requests: Iterable[Request],
        *,
        return_exceptions: Literal[False] = False,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[Results]: ...

    @overload
    def batch(
        self,
        requests: Iterable[Request],
        *,
        return_exceptions: bool,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[Results | Error]: ...

    def batch(
        self,
        requests: Iterable[Request],
        *,
        return_exceptions: bool = False,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[Results] | list[Results | Error]:
        """Runs any number of independent requests. Small ones share messages.

        The first error is raised; with `return_exceptions`, each takes the place of its request's
        results. A message that fails as a whole is raised either way.
        """
        call = self._call(timeout, metadata)
        outcomes: dict[int, Results | Error] = {}

        def fail(index: int, error: Error) -> None:
            if not return_exceptions:
                error.args = (f"request {index}: {error}",)
                raise error
            outcomes[index] = error

        checked: dict[int, WireRequest] = {}
        look_up = functools.cache(self._look_up(call))
        for index, request in enumerate(requests):
            try:
                reduction = _checked(request.a, request.ops, request.b, request.options, look_up)
                checked[index] = WireRequest(reduction)
            except Error as error:
                fail(index, error)
        small = {index: each for index, each in checked.items() if each.fits_one_message()}
        if small and not self._batch_limit:
            self._batch_limit = int(self._info(call).limits["max_batch_requests"])
        replies = calls.reduce_batch(self._main, [*small.values()], self._batch_limit, call)
        for index, reply in zip(small, replies, strict=True):
            if isinstance(reply, Reply):
                reduction = small[index].reduction
                outcomes[index] = reply.check_floats(reduction.spec.dtype).as_results(reduction)
            elif not isinstance(reply, UnavailableError):
                fail(index, reply)
        # What is left is large, or was turned away for now.
        for index in sorted(checked.keys() - outcomes.keys()):
            try:
                outcomes[index] = self._run(checked[index], call).as_results(
                    checked[index].reduction
                )
            except Error as error:
                fail(index, error)
        return [outcomes[index] for index in range(len(outcomes))]

    def store(
        self,
        a: Input,
        names: Mapping[Operation, str],
        *,
        b: Input | None = None,
        ttl: float | None = None,
        **options: Unpack[ReduceOptions],
    ) -> dict[Operation, Resident]:
        """Keeps each operation's result on the server, under its name. All appear, or none."""
        call = self._call(options.pop("timeout", None), options.pop("metadata", None))
        if not isinstance(names, Mapping):
            raise InvalidArgumentError(
                f"names is {names!r}, but must be a mapping from each operation to the name of its "
                "result, such as {'sum': 'total'}"
            )
        reduction = _checked(a, list(names), b, options, self._look_up(call), "store")
        store = pb.Store(names=names.values(), ttl_seconds=_seconds(ttl))
        stored = self._stored(self._run(WireRequest(reduction, store=store), call))
        return dict(zip(names, stored, strict=True))

    def partial(
        self,
        a: Input,
        ops: Operation | Sequence[Operation],
        *,
        b: Input | None = None,
        global_shape: Sequence[int] | None = None,
        origin: Sequence[int] = (),
        **options: Unpack[ReduceOptions],
    ) -> bytes:
        """The exact state of a part, which lies at `origin` in a whole of `global_shape`.

        The grouping is that of the whole, so keys need `groups`. Any server can merge the state,
        which gives results of the `dtype` that is named here.
        """
        call = self._call(options.pop("timeout", None), options.pop("metadata", None))
        reduction = _checked(a, ops, b, options, self._look_up(call), "state")
        global_shape, origin = check_place(global_shape, origin)
        place = pb.Partial(origin=origin)
        if global_shape is not None:
            place.global_shape.CopyFrom(pb.Shape(dims=global_shape))
        return bytes(self._run(WireRequest(reduction, place), call).state)

    def merge(
        self,
        states: Iterable[bytes],
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> Results:
        """The very results of one request for the whole, from states that cover it."""
        return self._merge(
            pb.MergeRequest().header, states, self._call(timeout, metadata)
        ).as_results()

    def merge_partial(
        self,
        states: Iterable[bytes],
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> bytes:
        """Combines states into one more state."""
        header = pb.MergeRequest().header
        header.partial.SetInParent()
        return bytes(self._merge(header, states, self._call(timeout, metadata)).state)

    def merge_store(
        self,
        states: Iterable[bytes],
        names: Sequence[str],
        *,
        ttl: float | None = None,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[Resident]:
        """As `merge`, but keeps the results on the server. There is a name for each operation."""
        header = pb.MergeRequest().header
        names = [names] if isinstance(names, str) else names
        header.store.CopyFrom(pb.Store(names=names, ttl_seconds=_seconds(ttl)))
        return self._stored(self._merge(header, states, self._call(timeout, metadata)))

    def put(
        self,
        name: str,
        array: Input,
        *,
        ttl: float | None = None,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> Resident:
        """Keeps an array in the server's memory, for `ttl` seconds or until it stops.

        A put is atomic: if it fails, the name keeps its old array. Nulls stay null.
        """
        call, source = self._call(timeout, metadata), as_source("array", array)
        request = pb.PutArrayRequest()
        request.header.name = name
        request.header.ttl_seconds = _seconds(ttl)
        encode_input(source, request.header.array, inline=False)
        if isinstance(source, Local):
            response = striping.put(self._connections, request, source, call)
        else:
            response = calls.put(self._main, request, call)
        return as_resident(self, response.array, response.instance)

    def get(
        self, name: str, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> NDArray[Any]:
        """Reads a resident array back, masked if it has nulls.

        bfloat16 and float8 need the package ml_dtypes.
        """
        call, request = self._call(timeout, metadata), pb.GetArrayRequest(name=name)
        return self._main.download(
            "GetArray", request, pb.GetArrayResponse.FromString, join_array, call
        )

    def resident(
        self, name: str, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> Resident:
        """A handle on an array that the server already holds."""
        return self._look_up(self._call(timeout, metadata))(name)

    def residents(
        self, prefix: str = "", *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> list[Resident]:
        """Handles on the arrays whose names start with `prefix`, in order of name."""
        pages = self._pages(prefix, self._call(timeout, metadata))
        return [as_resident(self, info, page.instance) for page in pages for info in page.arrays]

    def put_table(
        self,
        name: str,
        table: Any,
        *,
        append: bool = False,
        append_id: str | None = None,
        ttl: float | None = None,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> TableInfo:
        """Keeps a table in the server's memory, or adds rows to one: all of them, or none.

        `table` is one of PyArrow, pandas or Polars, anything else with Arrow's stream interface, a
        mapping of columns, the path of a Parquet file, or a `ParquetFile` beside the server. The
        retries of an append add its rows once. So do several calls with the same `append_id`.
        """
        if append and append_id is None:
            append_id = secrets.token_hex(16)
        header = pb.PutTableRequest().header
        header.name, header.append, header.append_id = name, append, append_id or ""
        header.ttl_seconds = _seconds(ttl)
        return put_table(self._main, header, table, self._call(timeout, metadata))

    def query(
        self,
        table: str,
        aggregates: Aggregate | Iterable[Aggregate] | Mapping[str, Aggregate] = (),
        *,
        by: str | Iterable[str] = (),
        where: Iterable[Condition] = (),
        **options: Unpack[QueryOptions],
    ) -> Any:
        """Aggregates the rows for which all of `where` holds, as a `pyarrow.Table`.

        That has the columns of `by` and then the aggregates, in ascending order of the keys. The
        keys of a mapping name its aggregates.
        """
        check_keywords(options, QueryOptions.__optional_keys__)
        import_arrow()
        call = self._call(options.pop("timeout", None), options.pop("metadata", None))
        request = encode_query(table, aggregates, by, where, options)
        return self._main.download("QueryTable", request, framing.arrow_of_query, join_table, call)

    def get_table(
        self, name: str, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> Any:
        """Reads a table back, as a `pyarrow.Table`."""
        call, request = self._call(timeout, metadata), pb.GetTableRequest(name=name)
        return self._main.download("GetTable", request, framing.arrow_of_table, join_table, call)

    def table_info(
        self, name: str, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> TableInfo:
        """Describes a table and its columns."""
        call, request = self._call(timeout, metadata), pb.GetTableRequest(name=name, info_only=True)
        response = self._main.unary("GetTable", request, pb.GetTableResponse, call)
        return as_table_info(response.table, response.instance)

    def tables(
        self, prefix: str = "", *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> list[TableInfo]:
        """The tables whose names start with `prefix`, in order of name, without their columns."""
        pages = self._pages(prefix, self._call(timeout, metadata))
        return [as_table_info(info, page.instance) for page in pages for info in page.tables]

    def used_bytes(self, *, timeout: float | None = None, metadata: Metadata | None = None) -> int:
        """How much of the quota of resident arrays is in use, uploads under way included."""
        call, request = self._call(timeout, metadata), pb.ListArraysRequest()
        return self._main.unary("ListArrays", request, pb.ListArraysResponse, call).used_bytes

    def delete(
        self, name: str, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> None:
        """Removes a resident array or a table. Calls that are using it go on undisturbed."""
        call, request = self._call(timeout, metadata), pb.DeleteArrayRequest(name=name)
        # After a lost reply, a second attempt could remove an array that was put meanwhile.
        self._main.unary("DeleteArray", request, pb.DeleteArrayResponse, call, retry=False)

    def info(self, *, timeout: float | None = None, metadata: Metadata | None = None) -> ServerInfo:
        """Describes the server."""
        return self._info(self._call(timeout, metadata))

    def _info(self, call: Call) -> ServerInfo:
        request = pb.GetServerInfoRequest()
        info = self._main.unary("GetServerInfo", request, pb.GetServerInfoResponse, call)
        return ServerInfo(
            version=info.version,
            instance=info.instance,
            backend=info.backend,
            device=info.device,
            device_memory_bytes=info.device_memory_bytes,
            operations=tuple(filter(None, map(OPERATION_NAMES.get, info.operations))),
            reads_files=info.reads_files,
            limits={f.name: getattr(info.limits, f.name) for f in info.limits.DESCRIPTOR.fields},
        )

    def _pages(self, prefix: str, call: Call) -> Iterator[pb.ListArraysResponse]:
        request = pb.ListArraysRequest(prefix=prefix)
        while True:
            page = self._main.unary("ListArrays", request, pb.ListArraysResponse, call)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _call(self, timeout: float | None, metadata: Metadata | None) -> Call:
        headers = headers_of(self._metadata, metadata)
        return Call(self._timeout if timeout is None else timeout, self._retry, headers)

    def _look_up(self, call: Call) -> LookUp:
        def look_up(name: str) -> Resident:
            request = pb.GetArrayRequest(name=name, info_only=True)
            response = self._main.unary("GetArray", request, pb.GetArrayResponse, call)
            return as_resident(self, response.array, response.instance)

        return look_up

    def _run(self, request: WireRequest, call: Call) -> Reply:
        reply = striping.reduce(self._connections, request, call)
        return reply.check_floats(request.reduction.spec.dtype)

    def _merge(
        self, header: "pb.MergeRequest.Header", states: Iterable[bytes], call: Call
    ) -> Reply:
        return calls.merge(self._main, header, listed(states), call)

    def _stored(self, reply: Reply) -> list[Resident]:
        instance = reply.execution.instance
        return [as_resident(self, each.array, instance) for each in reply.stored]


def _checked(
    a: Input,
    ops: Operation | Sequence[Operation],
    b: Input | None,
    options: Options,
    look_up: LookUp,
    purpose: Purpose = "results",
) -> Reduction:
    """Raises ImportError, before anything is sent, if NumPy could not hold the results."""
    reduction = filter_out_nulls(Reduction.of(a, ops, b, options, look_up=look_up, purpose=purpose))
    if purpose == "results" and reduction.spec.dtype is not None:
        numpy_type(reduction.spec.dtype)
    return reduction


def _seconds(ttl: float | None) -> float:
    """On the wire 0 means for ever, which is not what a caller who computed 0 wants."""
    if ttl is not None and not ttl > 0:
        raise InvalidArgumentError(f"ttl is {ttl}, but must be positive, or None for no limit")
    return ttl or 0.0
