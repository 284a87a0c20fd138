"""Queries against an exact oracle and DuckDB, and what they refuse."""

import datetime
import math
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from table_oracle import COLUMNS, answer, draw_aggregate, draw_condition, draw_table, rows_of

import warpfold


def put_in_pieces(client, draws, table):
    cuts = sorted(draws.randint(0, len(table)) for _ in range(draws.randrange(3)))
    for i, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(table)], strict=True)):
        client.put_table("t", table[start:stop], append=i > 0)


@pytest.mark.parametrize("seed", range(40))
def test_random_queries_agree_with_the_oracle(client, seed):
    draws = random.Random(seed)
    table = draw_table(draws, draws.choice([0, 1, 5, 33, 130, 259]))
    put_in_pieces(client, draws, table)
    columns = table.to_pydict()
    for _ in range(12):
        by = draws.sample(list(COLUMNS), draws.choice([0, 1, 1, 1, 2, 2, 3, 6]))
        where = [draw_condition(draws, columns) for _ in range(draws.choice([0, 0, 1, 1, 2, 3]))]
        aggregates = list(dict.fromkeys(draw_aggregate(draws) for _ in range(draws.randint(1, 6))))
        ddof = draws.randrange(2)
        got = rows_of(client.query("t", aggregates, by=by, where=where, ddof=ddof))
        # repr tells apart the zeros, and 1 from 1.0 and True.
        want = answer(columns, aggregates, by, where, ddof)
        assert [*map(repr, got)] == [*map(repr, want)], (aggregates, by, where)


@pytest.mark.parametrize("seed", range(6))
def test_random_queries_agree_with_duckdb_where_that_is_exact(client, seed):
    duck = pytest.importorskip("duckdb").connect(config={"threads": 1})
    draws = random.Random(seed)
    table = draw_table(draws, 500)
    put_in_pieces(client, draws, table)
    duck.register("arrow", table)
    duck.execute("CREATE TABLE t AS FROM arrow")
    aggregates = ["count()", "count(word)", "sum(i64)", "sum(big)", "min(price)", "max(day)"]
    aggregates += ["min(time)", "max(hash)", "median(small)"]
    names = [name for name in COLUMNS if name != "odd"]  # DuckDB's NaN is a large number.
    for _ in range(10):
        by = draws.sample(names, draws.randrange(4))
        where = [
            (name, draws.choice(["!=", "<", ">="]), draws.choice(table[name].to_pylist()))
            for name in draws.sample(names, draws.randrange(3))
        ]
        tests = " AND ".join(["true", *(f"{name} {test} ?" for name, test, _ in where)])
        grouping = f"GROUP BY ALL ORDER BY {', '.join(f'{name} NULLS LAST' for name in by)}"
        sql = f"SELECT {', '.join(by + aggregates)} FROM t WHERE {tests} {grouping if by else ''}"
        want = duck.execute(sql, [value for _, _, value in where]).fetchall()
        assert rows_of(client.query("t", aggregates, by=by, where=where)) == want, sql


@pytest.mark.parametrize(
    ("distinct", "spread"),
    [(100, 1), (100, 1000), (50_000, 1), (50_000, 2**40), (2_200_000, 2**40)],
)
def test_many_rows_by_dense_and_sparse_keys(client, distinct, spread):
    """The last case outgrows the first hash table, and its result takes many messages."""
    draws = np.random.default_rng(distinct)
    numbers = draws.permutation(max(distinct + 9, 300_001)) % distinct
    values = draws.integers(-1000, 1000, len(numbers), np.int32)
    keys = (numbers * spread).astype(np.int32 if spread < 2**31 else np.int64)
    client.put_table("t", {"key": keys, "x": values})
    got = client.query("t", ["sum(x)", "count()"], by="key", where=[("x", "!=", 7)])
    counts = np.bincount(numbers, values != 7)
    present = np.flatnonzero(counts)
    assert np.array_equal(got["key"], present * spread)
    assert np.array_equal(got["count()"], counts[present])
    assert np.array_equal(got["sum(x)"], np.bincount(numbers, values * (values != 7))[present])


def test_the_sum_of_decimals_outgrows_64_bits(client):
    most = Decimal("9999999999999999.99")
    client.put_table("t", {"x": [most] * 20 + [-most] * 30, "k": [1] * 20 + [2] * 30})
    got = client.query("t", "sum(x)", by="k")
    assert got["sum(x)"].type == pa.decimal128(38, 2)
    assert got["sum(x)"].to_pylist() == [20 * most, -30 * most]
    assert rows_of(client.query("t", "sum(x)", as_float=True)) == [(float(-10 * most),)]


def decimals(texts, scale):
    return pa.array([text and Decimal(text) for text in texts], pa.decimal128(18, scale))


@pytest.mark.parametrize("scale", [0, 1, 7, 18])
def test_differences_of_decimals_are_rounded_once(client, scale):
    draws = random.Random(scale)
    limits = [10 ** draws.choice([1, 15, 18, 18]) - 1 for _ in range(600)]
    a, b = ([Decimal(draws.randint(-n, n)).scaleb(-scale) for n in limits] for _ in "ab")
    keys = [row // 3 for row in range(600)]
    client.put_table(
        "t", {"a": decimals(map(str, a), scale), "b": decimals(map(str, b), scale), "k": keys}
    )
    aggregates = ["absmax(a)", "max_abs_diff(a,b)", "argmax_abs_diff(a,b)", "mismatches(a,b)"]
    gaps = [float(abs(Fraction(x) - Fraction(y))) for x, y in zip(a, b, strict=True)]
    atol = 10.0**-scale
    want = [
        (
            key,
            float(max(abs(a[row]) for row in rows)),
            max(gaps[row] for row in rows),
            max(rows, key=gaps.__getitem__),
            sum(gaps[row] > atol + 1.5 * abs(float(b[row])) for row in rows),
        )
        for key in range(200)
        for rows in [range(3 * key, 3 * key + 3)]
    ]
    assert rows_of(client.query("t", aggregates, by="k", atol=atol, rtol=1.5)) == want


def test_decimals_lie_exactly_among_the_edges_of_a_histogram(client):
    """All of `near` have the double 0.5 as their nearest. The double 0.1 is more than 0.1."""
    near = decimals(["0.499999999999999999", "0.5", "0.500000000000000001", None], 18)
    client.put_table("t", {"near": near, "x": decimals(["0.1", "0.3", None, "0.3"], 1)})

    def histogram(*arguments, **query):
        parts = ("histogram_below", "histogram", "histogram_above", "histogram_edges")
        return rows_of(client.query("t", [(op, *arguments) for op in parts], **query))[0]

    assert histogram("near", 2, 0, 1) == (0, [1, 2], 0, [0, 0.5, 1])
    assert histogram("near", 1, 0, 0.5) == (0, [2], 1, [0, 0.5])
    assert histogram("near", 1, 0.5, 1) == (1, [2], 0, [0.5, 1])
    assert histogram("x", 1, 0.1, 0.3) == (1, [0], 2, [0.1, 0.3])
    assert histogram("x", 1) == (0, [3], 0, [math.nextafter(0.1, 0), math.nextafter(0.3, 1)])
    assert histogram("near", 1, where=[("near", "==", "0.5")]) == (0, [1], 0, [0, 1])
    assert histogram("x", 1, where=[("x", ">", 1)]) == (0, [0], 0, [None, None])
    assert rows_of(client.query("t", "histogram(near,1)", by="x")) == [
        (Decimal("0.1"), [1]),
        (Decimal("0.3"), [1]),
        (None, [1]),
    ]


def test_the_product_of_decimals_is_exact_where_a_double_holds_it(client):
    factors = ["0.1", "-0.2", "50", "0.01", "100"] * 999 + ["0", "7", None, "1.1", "1.1"]
    keys = [1] * 4995 + [2, 2, 3, 4, 4]
    client.put_table("t", {"x": decimals(factors, 2), "k": keys})
    for others in ([], ["count()"], ["mean(x)"]):
        got = client.query("t", ["prod(x)", *others], by="k")["prod(x)"].to_pylist()
        assert got == [-1.0, 0.0, None, pytest.approx(1.21, abs=math.ulp(1.21), rel=0)]


@pytest.mark.parametrize("where", [[], [("k", "!=", 1)], [("k", ">", 9)]])
@pytest.mark.parametrize("by", [[], ["k"]])
def test_means_that_share_a_count_are_exact(client, by, where):
    """The sums of `large` pass 2^53, and the rows of `gaps` need a count of their own."""
    draws = np.random.default_rng(1)
    rows = 5_000_000 if not where else 1000
    columns = {
        "k": (draws.random(rows) < 0.01).astype(np.int32) * draws.integers(1, 4, rows, np.int32),
        "gaps": np.ma.masked_less(draws.integers(-9, 9, rows, np.int8), -2),
        "large": draws.integers(2**32 - 2**20, 2**32, rows, np.uint32),
        "low": draws.integers(-(2**31), -(2**31) + 2**20, rows, np.int32),
        "flag": draws.random(rows) < 0.3,
    }
    client.put_table("t", pa.table(columns))
    names = list(columns)[1:]
    together = client.query("t", [("mean", name) for name in names], by=by, where=where)
    for name in names:
        # A sum that is a float keeps the mean from being made of a shared count.
        alone = client.query("t", [("mean", name)], by=by, where=where, as_float=True)
        assert together[f"mean({name})"] == alone[f"mean({name})"]


def test_ranges_of_one_column_all_hold(client):
    client.put_table("t", {"x": [1, 2, 3, 4, 5, None], "s": list("abcdef")})

    def kept(*where):
        return "".join(client.query("t", by="s", where=where)["s"].to_pylist())

    assert kept(("x", ">", 1), ("s", ">=", "c"), ("x", "<=", 4), ("s", "<", "z")) == "cd"
    assert kept(("x", "!=", 3), ("x", ">", 1), ("x", "in", [1, 2, 3, 5]), ("x", "<", 9)) == "be"
    assert kept(("x", ">", 3), ("x", "<", 3)) == ""
    assert kept(("x", "is null"), ("x", ">", 0)) == ""
    assert kept(("x", "is not null"), ("x", "==", 2)) == "b"


def test_a_sum_of_zero_is_not_that_of_no_rows(client):
    client.put_table("t", {"x": [1, -1, 5]})
    aggregates = ["sum(x)", "prod(x)", "all(x)"]
    assert rows_of(client.query("t", "sum(x)", where=[("x", "<", 2)])) == [(0,)]
    assert rows_of(client.query("t", aggregates, where=[("x", ">", 5)])) == [(None, None, None)]
    assert rows_of(client.query("t", "logsumexp(x)", where=[("x", ">", 5)])) == [(None,)]


def test_nan_is_not_null(client):
    client.put_table("t", {"k": [1, 1, 2, 3], "x": [math.nan, 2.0, math.nan, None]})
    aggregates = ["sum(x)", "count(x)", "nan_count(x)", "count()"]
    assert repr(rows_of(client.query("t", aggregates, by="k"))) == repr(
        [(1, math.nan, 2, 1, 2), (2, math.nan, 1, 1, 1), (3, None, 0, 0, 1)]
    )
    assert rows_of(client.query("t", aggregates, by="k", nan="skip")) == [
        (1, 2.0, 1, 1, 2),
        (2, None, 0, 1, 1),
        (3, None, 0, 0, 1),
    ]
    with pytest.raises(warpfold.InvalidArgumentError, match=r"sum\(x\).*NaN"):
        client.query("t", "sum(x)", nan="error")


def test_the_other_operations(client):
    client.put_table("t", {"k": ["b", "a", "b"], "x": [2.0, 3.0, 4.0]})
    got = client.query("t", ["prod(x)", "logsumexp(x)", "histogram_edges(x,2)"], by="k")
    assert rows_of(got) == [
        ("a", 3.0, 3.0, [2.0, 3.0, 4.0]),
        ("b", 8.0, pytest.approx(np.logaddexp(2, 4), rel=1e-13), [2.0, 3.0, 4.0]),
    ]
    assert client.query("t", by="k").to_pydict() == {"k": ["a", "b"]}


def test_times_compare_as_instants(client):
    noon = datetime.datetime(2024, 9, 2, 12, tzinfo=datetime.timezone.utc)
    client.put_table(
        "t",
        {
            "zoned": pa.array([noon], pa.timestamp("s", "+02:00")),
            "plain": pa.array([noon.replace(tzinfo=None)], pa.timestamp("ns")),
            "day": pa.array([noon.date()], pa.date64()),
        },
    )

    def holds(*condition):
        return client.query("t", "count()", where=[condition])[0][0].as_py() == 1

    assert holds("zoned", "==", noon)
    assert holds("zoned", "==", "2024-09-02 14:00+02:00")
    assert holds("zoned", "<", noon + datetime.timedelta(microseconds=1))
    assert holds("plain", "<", np.datetime64("2024-09-02T12:00:00.000000001"))
    assert holds("plain", ">", noon.date())
    assert holds("day", "<", "2024-09-02T00:00:01")
    assert not holds("day", "==", "2024-09-02T00:00:01")
    with pytest.raises(warpfold.InvalidArgumentError, match="a time with its offset"):
        holds("zoned", "==", "2024-09-02T14:00")
    with pytest.raises(warpfold.InvalidArgumentError, match="a time with no offset"):
        holds("plain", "==", noon)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_text_is_read_as_the_type_of_its_column(client, dtype):
    client.put_table("t", {"x": np.array([0.1, 0.2], dtype)})
    assert rows_of(client.query("t", "count()", where=[("x", "==", "0.1")])) == [(1,)]


def test_names_and_values_are_data(client):
    odd = 'sum("a"), (b'
    client.put_table("t", {odd: [1, 2], "a b": ["x' OR 1=1", "y"]})
    where = [("a b", "==", "x' OR 1=1")]
    got = client.query("t", [("sum", odd), 'max( "sum(""a""), (b" )', "count( a b )"], where=where)
    assert got.to_pydict() == {f"sum({odd})": [1], f"max({odd})": [1], "count(a b)": [1]}
    assert client.query("t", {"n": "count(*)"}).to_pydict() == {"n": [2]}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"aggregates": "sum(qyt)"}, "no column 'qyt'; did you mean 'qty'"),
        ({"by": "shpo"}, "did you mean 'shop'"),
        ({"aggregates": "summ(qty)"}, "did you mean 'sum'"),
        ({"aggregates": "sum qty"}, "is no aggregate"),
        ({"aggregates": "sum(shop)"}, "sum does not suit column 'shop', which is string; count it"),
        ({"aggregates": "mean(day)"}, "take its count, min or max"),
        ({"aggregates": "logsumexp(price)"}, "cast it to a float"),
        ({"aggregates": "mismatches(qty,price)"}, "another of the same scale"),
        ({"aggregates": "dot(qty)"}, "dot takes two columns"),
        ({"aggregates": "quantile(qty)"}, "needs its q"),
        ({"aggregates": "quantile(qty,2)"}, "0 to 1"),
        ({"aggregates": ["sum(qty)"] * 2}, r"would have the name 'sum\(qty\)'"),
        ({}, "neither an aggregate nor a key"),
        ({"by": "qty", "where": [("shop", "==", 1)]}, "on 'shop'.*give a string"),
        ({"by": "qty", "where": [("qty", ">", "many")]}, "compared with 'many'"),
        ({"by": "qty", "where": [("day", ">", 3)]}, "give a date"),
        ({"by": "qty", "where": [("day", ">", "2024-02-30")]}, "give a date"),
        ({"by": "qty", "where": [("day", ">", "01-02-25")]}, "give a date"),
        ({"by": "qty", "where": [("qty", ">")]}, "takes one value"),
        ({"by": "qty", "where": [("qty", "=", 1)]}, "unknown comparison"),
        ({"by": "qty", "where": [("shop", "in", "ab")]}, "takes a list"),
        ({"by": "qty", "where": ("qty", ">", 1)}, "list of conditions"),
    ],
)
def test_a_bad_query_is_explained(client, query, message):
    day = datetime.date(2024, 9, 2)
    client.put_table("t", {"qty": [1], "shop": ["a"], "day": [day], "price": [Decimal("1.5")]})
    with pytest.raises(warpfold.InvalidArgumentError, match=message):
        client.query("t", **query)


def test_an_integer_sum_that_overflows_is_named(client):
    client.put_table("t", {"x": [2**62] * 2, "k": [1, 1]})
    with pytest.raises(warpfold.OutOfRangeError, match=r"sum\(x\)"):
        client.query("t", "sum(x)", by="k")
