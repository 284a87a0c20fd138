"""Random tables and queries, and their right answers in `fractions`."""

import datetime
import math
import operator
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa

import oracle

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
COUNTS = ("count", "inf_count", "count_nonzero", "mismatches")
DIFFERENCES = ("sse", "mse", "rmse", "mae", "max_abs_diff", "argmax_abs_diff", "mismatches")
EPOCH = datetime.datetime(1970, 1, 1)


def _integers(low, high):
    return lambda random: random.choice(
        [low, high, 0, *(random.randint(low, high) for _ in "abcd")]
    )


def _decimals(digits, scale):
    return lambda random: Decimal(random.randint(1 - 10**digits, 10**digits - 1)).scaleb(-scale)


def _float(random):
    return random.choice(
        [0.0, -0.0, 0.1, 1e30, -1e30, 2.0**-140, *(random.gauss(0, 9) for _ in "abc")]
    )


# The type of each column, and how to draw a value. Those up to `price` take arithmetic.
COLUMNS = {
    "flag": (pa.bool_(), lambda random: random.random() < 0.5),
    "i8": (pa.int8(), _integers(-128, 127)),
    "u16": (pa.uint16(), _integers(0, 65535)),
    "small": (pa.int32(), _integers(0, 9)),
    "gappy": (pa.int32(), _integers(0, 3000)),
    "i32": (pa.int32(), _integers(-(2**31), 2**31 - 1)),
    "i64": (pa.int64(), _integers(-(2**54), 2**54)),
    "f32": (pa.float32(), lambda random: float(np.float32(_float(random)))),
    "f64": (pa.float64(), _float),
    "big": (pa.decimal128(18, 4), _decimals(18, 4)),
    "price": (pa.decimal128(9, 2), _decimals(5, 2)),
    "id": (pa.int64(), _integers(-(2**63), 2**63 - 1)),
    "hash": (pa.uint64(), _integers(0, 2**64 - 1)),
    "odd": (
        pa.float64(),
        lambda r: r.choice([math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 1.5]),
    ),
    "word": (pa.string(), lambda random: "".join(random.choices("aZé,\0", k=random.randrange(4)))),
    "kind": (pa.dictionary(pa.int16(), pa.string()), lambda random: f"k{random.randrange(200)}"),
    "day": (pa.date32(), lambda r: EPOCH.date() + datetime.timedelta(r.randint(-9, 9) ** 5)),
    "time": (
        pa.timestamp("ms"),
        lambda r: EPOCH + datetime.timedelta(milliseconds=r.randint(-99, 99) ** 7 // 10),
    ),
}
NUMBERS = list(COLUMNS)[: list(COLUMNS).index("price") + 1]


def draw_table(random, rows):
    columns = {}
    for name, (kind, draw) in COLUMNS.items():
        pool = [draw(random) for _ in range(random.choice([1, 3, 8, 100]))]
        nulls = random.choice([0, 0, 0.1, 0.6])
        values = [None if random.random() < nulls else random.choice(pool) for _ in range(rows)]
        columns[name] = pa.array(values, kind)
    return pa.table(columns)


def draw_condition(random, columns):
    name = random.choice(list(COLUMNS))

    def value():
        if name in [*NUMBERS, "id", "hash", "odd"] and random.random() < 0.4:
            return random.choice(
                [2.5, -1, 2**63, 2**70, Decimal("0.1"), 0.1, math.inf, 0, math.nan]
            )
        return random.choice([*columns[name][:9], COLUMNS[name][1](random)])

    comparison = random.choice([*COMPARISONS, "!=", ">=", "in", "not in", "is null", "is not null"])
    if comparison.startswith("is"):
        return (name, comparison)
    if comparison.endswith("in"):
        return (name, comparison, [value() for _ in range(random.randrange(6))])
    return (name, comparison, value())


def draw_aggregate(random):
    a, b = random.choices(NUMBERS, k=2)
    choices = [("count",), ("count", random.choice(list(COLUMNS)))]
    choices += [(random.choice(["min", "max"]), random.choice(["day", "time", "id", "hash"]))]
    choices += [(op, a) for op in random.choices(oracle.ONE_ARRAY, k=5)] + [("sum", a)]
    choices += [(op, a, b) for op in random.choices(oracle.TWO_ARRAYS, k=3)]
    choices += [("median", a), ("quantile", a, random.random()), ("quantile", a, 0.0, 0.3, 1.0)]
    choices += [(random.choice(["topk", "argtopk"]), a, 2), ("histogram", a, 4, -8, 8)]
    op, *arguments = aggregate = random.choice(choices)
    decimals = [each for each in arguments if each in ("big", "price")]
    if decimals and op in DIFFERENCES and a != b:
        return draw_aggregate(random)
    return aggregate


def _exact(value):
    return Fraction(value) if isinstance(value, Decimal) else value


def _holds(value, comparison, other=None):
    if comparison.startswith("is"):
        return (value is None) == (comparison == "is null")
    if value is None:
        return False
    if comparison == "in":
        return any(_holds(value, "==", each) for each in other)
    if comparison == "not in":
        return all(_holds(value, "!=", each) for each in other)
    return other is not None and COMPARISONS[comparison](_exact(value), _exact(other))


def _rank(value):
    """Orders a key: NaN comes after every number, and null last."""
    if value is None or value != value:
        return (2 if value is None else 1, 0)
    if isinstance(value, str):
        return (0, value.encode())
    return (0, value)


def _aggregate(columns, rows, aggregate, ddof):
    op, *arguments = aggregate
    names = [each for each in arguments if isinstance(each, str)]
    numbers = arguments[len(names) :]
    rows = [row for row in rows if all(columns[name][row] is not None for name in names)]
    if op == "count":
        return len(rows)
    a, b = columns[names[0]], columns[names[-1]]
    if names[0] not in NUMBERS:
        return {"min": min, "max": max}[op]((a[row] for row in rows), default=None)
    options = {"quantile": {"q": numbers}, "histogram": {"bins": 4, "range": (-8, 8)}}.get(op, {})
    members = [
        (row, *(int(x) if isinstance(x, bool) else x for x in (a[row], b[row]))) for row in rows
    ]
    value = oracle.of_group(members, names[0] not in ("f32", "f64"), ddof, k=2, **options)[op]()
    if op == "sum" and rows and isinstance(a[rows[0]], Decimal):
        value = sum(a[row] for row in rows)
    if not rows and op not in COUNTS and not isinstance(value, list):
        value = None
    return value[0] if op == "quantile" and len(numbers) == 1 else value


def answer(columns, aggregates, by, where, ddof=0):
    """The rows of the result. `columns` is as `to_pydict()` gives it."""
    groups = {} if by else {(): []}
    for row in range(len(columns["flag"])):
        if all(_holds(columns[name][row], *test) for name, *test in where):
            groups.setdefault(tuple(_rank(columns[name][row]) for name in by), []).append(row)
    result = []
    for _, rows in sorted(groups.items()):
        keys = [columns[name][rows[0]] for name in by]
        keys = [key + 0.0 if isinstance(key, float) else key for key in keys]
        result.append((*keys, *(_aggregate(columns, rows, each, ddof) for each in aggregates)))
    return result


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))
