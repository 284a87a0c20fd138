"""Translates the wire API's enumerations to and from the names that Python callers use."""

from typing import Any

from warpfold import _pb as pb
from warpfold._arrays.element_types import SHORT_NAMES


def _numbers(enum: str) -> dict[str, Any]:
    values = pb.DESCRIPTOR.enum_types_by_name[enum].values
    return {value.name: value.number for value in values if value.number != 0}


def _without(prefix: str, numbers: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix).lower(): number for name, number in numbers.items()}


OPERATIONS = _without("OPERATION_", _numbers("Operation"))
NAN_POLICIES = _without("NAN_POLICY_", _numbers("NanPolicy"))
# In the order of their numbers, from 1.
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in", "is null", "is not null")
COMPARISONS: dict[str, Any] = {name: i for i, name in enumerate(_COMPARISONS, start=1)}
_SHORT_TYPES = _without("DATA_TYPE_", _numbers("DataType"))
TYPES = {name: _SHORT_TYPES[short] for name, short in SHORT_NAMES.items()}

OPERATION_NAMES = {number: name for name, number in OPERATIONS.items()}
TYPE_NAMES = {number: name for name, number in TYPES.items()}
