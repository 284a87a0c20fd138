"""Writes and reads the messages that carry bulk data, with fewer copies than Protobuf makes."""

from collections.abc import Mapping

from warpfold import _pb as pb

_CHUNK = pb.ReduceStreamRequest.DESCRIPTOR.fields_by_name["chunk"].number
_ROLES = {field.name: field.number for field in pb.Chunk.DESCRIPTOR.fields}
_PUT_DATA = pb.PutArrayRequest.DESCRIPTOR.fields_by_name["data"].number
_TABLE_DATA = pb.PutTableRequest.DESCRIPTOR.fields_by_name["arrow"].number
_QUERY_ARROW = pb.QueryTableResponse.DESCRIPTOR.fields_by_name["arrow"].number
_TABLE_ARROW = pb.GetTableResponse.DESCRIPTOR.fields_by_name["arrow"].number


def chunk(fields: Mapping[str, memoryview]) -> bytes:
    """A `ReduceStreamRequest` whose chunk has these bytes for each role."""
    parts: list[bytes | memoryview] = []
    for role, data in fields.items():
        parts += [_prefix(_ROLES[role], len(data)), data]
    return b"".join([_prefix(_CHUNK, sum(map(len, parts))), *parts])


def put_data(data: memoryview) -> bytes:
    """A `PutArrayRequest` with these bytes."""
    return b"".join([_prefix(_PUT_DATA, len(data)), data])


def table_data(data: memoryview) -> bytes:
    """A `PutTableRequest` with these bytes."""
    return b"".join([_prefix(_TABLE_DATA, len(data)), data])


def arrow_of_query(response: bytes) -> bytes | memoryview:
    """The Arrow bytes of a `QueryTableResponse`."""
    return _only_field(_QUERY_ARROW, response) or pb.QueryTableResponse.FromString(response).arrow


def arrow_of_table(response: bytes) -> bytes | memoryview:
    """The Arrow bytes of a `GetTableResponse`."""
    return _only_field(_TABLE_ARROW, response) or pb.GetTableResponse.FromString(response).arrow


def _only_field(number: int, message: bytes) -> memoryview | None:
    """The content of a message that is just this field of bytes, with no copy."""
    for size in range(2, min(len(message), 7)):
        if message[:size] == _prefix(number, len(message) - size):
            return memoryview(message)[size:]
    return None


def _prefix(number: int, length: int) -> bytes:
    """What precedes a field of bytes or a message: its tag, of wire type 2, and its length."""
    out = bytearray()
    for value in (number << 3 | 2, length):
        while value > 0x7F:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)
