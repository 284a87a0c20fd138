"""Turns a query's aggregates and conditions into their messages."""

import datetime
import decimal
import difflib
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from warpfold import _pb as pb
from warpfold._arrays.libraries import is_instance
from warpfold._errors import InvalidArgumentError
from warpfold._reductions.inputs import INT64_MAX, INT64_MIN, Metadata
from warpfold._service.enums import COMPARISONS, NAN_POLICIES, OPERATIONS

Aggregate: TypeAlias = str | tuple[Any, ...]
"""Such as "sum(qty)" or "quantile(ms, 0.99)". As a tuple, ("quantile", "ms", 0.99), it takes any
column's name as it is."""

Condition: TypeAlias = tuple[str, str, Any] | tuple[str, str]
"""Such as ("qty", ">", 3), ("shop", "in", ["a", "b"]) or ("price", "is null")."""


class QueryOptions(TypedDict, total=False):
    """The keywords of `Client.query`, which are those of a reduction, for all its aggregates."""

    nan: Literal["propagate", "skip", "error"]
    ddof: int
    as_float: bool
    rtol: float
    atol: float
    equal_nan: bool
    timeout: float | None
    metadata: Metadata | None


_ARGUMENT = r'\s*(?:"(?:[^"]|"")*"\s*|[^\s(),"][^(),"]*)'
_AGGREGATE = re.compile(rf"\s*(\w+)\s*\((\s*|{_ARGUMENT}(?:,{_ARGUMENT})*)\)\s*")


def encode_query(
    table: str,
    aggregates: Aggregate | Iterable[Aggregate] | Mapping[str, Aggregate],
    by: str | Iterable[str],
    where: Iterable[Condition],
    options: QueryOptions,
) -> pb.QueryTableRequest:
    if isinstance(aggregates, Mapping):
        named = list(aggregates.items())
    else:
        named = [("", each) for each in ([aggregates] if _is_one(aggregates) else aggregates)]
    try:
        return pb.QueryTableRequest(
            table=table,
            aggregates=[_aggregate(name, each, _options(options)) for name, each in named],
            by=[by] if isinstance(by, str) else by,
            where=map(_condition, where),
        )
    except InvalidArgumentError:
        raise
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"bad query: {error}") from None


def _is_one(aggregates: object) -> bool:
    if isinstance(aggregates, tuple) and aggregates:
        return isinstance(aggregates[0], str) and "(" not in aggregates[0]
    return isinstance(aggregates, str)


def _options(options: QueryOptions) -> pb.Options:
    given: dict[str, Any] = dict(options)
    nan = given.pop("nan", "propagate")
    if nan not in NAN_POLICIES:
        raise InvalidArgumentError(f"nan is {nan!r}, but must be one of {', '.join(NAN_POLICIES)}")
    return pb.Options(nan_policy=NAN_POLICIES[nan], **given)


def _split(text: str) -> Iterator[str]:
    match = _AGGREGATE.fullmatch(text)
    if not match:
        raise InvalidArgumentError(
            f"{text!r} is no aggregate; write one as 'sum(qty)' or 'count()', with double quotes "
            "around a name that has a comma or a bracket, or as the tuple ('sum', name)"
        )
    yield match[1]
    for argument in map(str.strip, re.findall(_ARGUMENT, match[2])):
        yield argument[1:-1].replace('""', '"') if argument.startswith('"') else argument


def _aggregate(name: str, aggregate: Aggregate, options: pb.Options) -> pb.Aggregate:
    op, *arguments = _split(aggregate) if isinstance(aggregate, str) else aggregate
    if op not in OPERATIONS:
        close = difflib.get_close_matches(op.lower().replace("avg", "mean"), OPERATIONS, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(OPERATIONS)}"
        raise InvalidArgumentError(f"unknown operation {op!r}; {hint}")
    parameters: Sequence[Any] = arguments[1:]
    if op == "quantile":
        if not parameters:
            raise InvalidArgumentError("quantile needs its q, as in 'quantile(ms, 0.99)'")
        options.q.extend(map(float, parameters))
    elif op.endswith("topk"):
        if len(parameters) != 1:
            raise InvalidArgumentError(f"{op} needs its k, as in '{op}(ms, 3)'")
        options.k = int(str(parameters[0]))
    elif op.startswith("histogram"):
        if len(parameters) not in (0, 1, 3):
            raise InvalidArgumentError(f"{op} takes bins and a range, as in '{op}(ms, 10, 0, 500)'")
        if parameters:
            options.bins = int(str(parameters[0]))
        if len(parameters) == 3:
            options.range.low, options.range.high = map(float, parameters[1:])
    else:
        parameters = ()
    columns = arguments[: len(arguments) - len(parameters)]
    if (
        not isinstance(aggregate, tuple)
        and op == "count"
        and columns == ["*"]
        and '"' not in aggregate
    ):
        columns = []
    return pb.Aggregate(operation=OPERATIONS[op], columns=columns, options=options, name=name)


def _condition(condition: Condition) -> pb.Condition:
    if isinstance(condition, str) or len(condition) not in (2, 3):
        raise InvalidArgumentError(
            f"where takes a list of conditions, such as [('qty', '>', 3)], but has {condition!r}"
        )
    column, comparison, *given = condition
    if comparison not in COMPARISONS:
        raise InvalidArgumentError(
            f"unknown comparison {comparison!r}; there are {', '.join(COMPARISONS)}"
        )
    values: Iterable[Any] = given
    if comparison in ("in", "not in"):
        if not given or isinstance(given[0], str | bytes) or not isinstance(given[0], Iterable):
            raise InvalidArgumentError(f"{comparison!r} takes a list of values")
        values = given[0]
    return pb.Condition(
        column=column, comparison=COMPARISONS[comparison], values=map(_value, values)
    )


def _value(value: Any) -> pb.Value:
    if is_instance(value, "pyarrow", "Scalar"):
        value = value.as_py()
    if value is None or is_instance(value, "pandas.api.typing", "NAType", "NaTType"):
        return pb.Value()
    if isinstance(value, np.datetime64):
        exact = value + np.timedelta64(0, "s")  # Every coarser unit becomes seconds.
        return pb.Value() if np.isnat(value) else pb.Value(text=str(exact))
    if isinstance(value, str | datetime.date):
        return pb.Value(text=value if isinstance(value, str) else value.isoformat())
    if isinstance(value, bool | np.bool_):
        return pb.Value(bool_value=bool(value))
    if isinstance(value, numbers.Integral) and INT64_MIN <= int(value) <= INT64_MAX:
        return pb.Value(int_value=int(value))
    if isinstance(value, numbers.Integral) or (
        isinstance(value, decimal.Decimal) and value.is_finite()
    ):
        return pb.Value(decimal=str(value))
    if isinstance(value, float | np.float32 | np.float16 | decimal.Decimal):
        return pb.Value(float_value=float(value))
    raise InvalidArgumentError(f"a condition cannot compare with a {type(value).__name__}")
