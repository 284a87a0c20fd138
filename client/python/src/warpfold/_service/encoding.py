"""Writes a checked reduction's keywords and inputs into the wire API's fields."""

import os

from warpfold import _pb as pb
from warpfold._arrays.element_types import type_name
from warpfold._arrays.local import Local
from warpfold._reductions.inputs import File, Resident, Source, shape_of
from warpfold._reductions.spec import Spec
from warpfold._service.enums import NAN_POLICIES, OPERATIONS, TYPES


def encode_spec(spec: Spec) -> pb.ReduceRequest:
    """A request that lacks its inputs."""
    options = pb.Options(
        nan_policy=NAN_POLICIES[spec.nan],
        result_dtype=TYPES[spec.dtype] if spec.dtype else None,
        **spec.plain_options(),
    )
    if spec.range is not None:
        options.range.low, options.range.high = spec.range
    request = pb.ReduceRequest(operations=[OPERATIONS[op] for op in spec.ops], options=options)
    if spec.axis is not None:
        request.grouping.axes.SetInParent()
        request.grouping.axes.axes.extend(spec.axis)
    if spec.block is not None:
        request.grouping.block = spec.block
    if spec.groups is not None:
        request.grouping.keys.groups = spec.groups
    if spec.rows is not None:
        request.rows.CopyFrom(pb.RowRange(start=spec.rows.start, stop=spec.rows.stop))
    for name, bound in zip(("min", "max"), spec.bounds, strict=True):
        if bound is not None:
            setattr(request.where, f"int_{name}" if isinstance(bound, int) else name, bound)
    return request


def encode_input(source: Source, out: pb.Input, *, inline: bool, ahead: bool = False) -> None:
    """Fills in `out`. The elements of a local array go in it if `inline`, or else must follow."""
    if not isinstance(source, Resident) or source._reshaped:
        out.shape.SetInParent()
        out.shape.dims.extend(shape_of(source))
    if isinstance(source, Resident):
        out.resident = source.name
    elif isinstance(source, File):
        out.dtype = TYPES[type_name(source.dtype)]
        out.file.path = os.fsdecode(source.path)
        out.file.offset = source.offset
        if source.length is not None:
            out.file.length = source.length
    elif isinstance(source, Local):
        out.dtype = TYPES[source.dtype]
        if inline:
            out.data = source.read(0, source.data.size).tobytes()
        else:
            out.streamed.SetInParent()
            out.streamed.ahead = ahead
