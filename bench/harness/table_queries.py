"""Times queries on a resident table from the Python client, against DuckDB on all cores.

Both load the same Parquet file into their own memory, and both give a pyarrow.Table. They take
turns. The group-by questions follow those of the db-benchmark, and the last one TPC-H's Q6.
"""

import argparse
import datetime
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.peers.timing import REPEATS, WrongResultError
from harness.python_client import serving
from harness.results import Row, rounded

LOAD = "table.load"

# Each column has a hash of its own, so they are independent.
COLUMNS = {
    "word": "'id' || lpad(({h} % 100)::VARCHAR, 3, '0')",
    "k1": "(1 + {h} % 100)::INTEGER",
    "k2": "(1 + {h} % 100)::INTEGER",
    "id": "(hash({h} % 1000000) >> 1)::BIGINT",
    "v1": "(1 + {h} % 5)::INTEGER",
    "v2": "(1 + {h} % 15)::INTEGER",
    "v3": "({h} % 100000000) / 1e6",
    "shipped": "DATE '1992-01-01' + ({h} % 2526)::INTEGER",
    "discount": "({h} % 11) / 1e2",
}


@dataclass(frozen=True)
class Question:
    aggregates: list[str]
    sql: str
    by: list[str] = field(default_factory=list)
    where: list[tuple[str, str, Any]] = field(default_factory=list)
    sql_where: str = "true"

    def statement(self) -> str:
        """With no ORDER BY, which spares DuckDB a sort that Warpfold does."""
        columns = ", ".join([*self.by, self.sql])
        return f"SELECT {columns} FROM t WHERE {self.sql_where} GROUP BY ALL"


QUESTIONS = {
    "table.sum.100": Question(["sum(v1)"], "sum(v1)::BIGINT", ["word"]),
    "table.means.100": Question(
        ["mean(v1)", "mean(v2)", "mean(v3)"], "avg(v1), avg(v2), avg(v3)", ["k1"]
    ),
    "table.sums.1m": Question(
        ["sum(v1)", "sum(v2)", "sum(v3)"], "sum(v1)::BIGINT, sum(v2)::BIGINT, sum(v3)", ["id"]
    ),
    "table.median_sd.10k": Question(
        ["median(v3)", "std(v3)"], "median(v3), stddev_pop(v3)", ["k1", "k2"]
    ),
    "table.corr.10k": Question(["corr(v1,v2)"], "corr(v1, v2)", ["word", "k1"]),
    "table.filtered_dot": Question(
        ["dot(v3,discount)"],
        "sum(v3 * discount)",
        where=[
            ("shipped", ">=", datetime.date(1994, 1, 1)),
            ("shipped", "<", datetime.date(1995, 1, 1)),
            ("discount", ">=", 0.05),
            ("discount", "<=", 0.07),
            ("v2", "<", 8),
        ],
        sql_where="shipped >= DATE '1994-01-01' AND shipped < DATE '1995-01-01' "
        "AND discount BETWEEN 5e-2 AND 7e-2 AND v2 < 8",
    ),
}


@dataclass
class Sides:
    client: Any
    duck: Any
    file: Path

    def load_ours(self) -> int:
        import warpfold

        return int(self.client.put_table("t", warpfold.ParquetFile(self.file)).rows)

    def load_theirs(self) -> int:
        load = "CREATE OR REPLACE TABLE t AS FROM read_parquet(?)"
        return int(self.duck.execute(load, [str(self.file)]).fetchone()[0])

    def ask_ours(self, question: Question) -> Any:
        return self.client.query("t", question.aggregates, by=question.by, where=question.where)

    def ask_theirs(self, question: Question) -> Any:
        return self.duck.sql(question.statement()).to_arrow_table()


@contextmanager
def prepared(server: Path, rows: int) -> Iterator[Sides]:
    """Writes the file, which neither side has loaded yet."""
    import duckdb
    import warpfold

    columns = ", ".join(
        f"{text.format(h=f'hash(i * {len(COLUMNS)} + {number})')} AS {name}"
        for number, (name, text) in enumerate(COLUMNS.items())
    )
    flags = ["--listen=127.0.0.1:0", "--log-level=warn", "--ready-fd=3", "--parent-fd=0"]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(server, *flags, f"--data-root={folder}") as address,
        warpfold.Client(address) as client,
        duckdb.connect() as duck,
    ):
        file = Path(folder, "table.parquet")
        duck.execute("SET enable_progress_bar = false")
        # Rows that need not keep their order are made on all cores.
        duck.execute("SET preserve_insertion_order = false")
        numbers = (
            f"SELECT a.range * 1000 + b.range AS i FROM range({rows // 1000}) a, range(1000) b"
        )
        duck.execute(f"CREATE TABLE numbers AS {numbers}")
        duck.execute(f"COPY (SELECT {columns} FROM numbers) TO '{file}' (ROW_GROUP_SIZE 1048576)")
        duck.execute("DROP TABLE numbers")
        duck.execute("RESET preserve_insertion_order")
        yield Sides(client, duck, file)


def race(
    row: str,
    sides: tuple[Callable[[], Any], Callable[[], Any]],
    agree: Callable[[Any, Any], bool],
    repeats: int = REPEATS,
) -> Row:
    """Each of our results must be the first one, bit for bit, and agree with DuckDB's."""
    times: tuple[list[float], list[float]] = ([], [])
    first = None
    for _ in range(1 + repeats):
        results = []
        for side, own in zip(sides, times, strict=True):
            start = time.perf_counter()
            results.append(side())
            own.append(1000 * (time.perf_counter() - start))
        if not (agree(*results) if first is None else first == results[0]):
            raise WrongResultError(f"the result of {row} is wrong")
        first = results[0]
    ours, theirs = (rounded(statistics.median(own[1:])) for own in times)
    return Row(row, ours, theirs)


def ask(sides: Sides, row: str) -> Row:
    import numpy as np

    question = QUESTIONS[row]

    def agree(ours: Any, theirs: Any) -> bool:
        if question.by:
            theirs = theirs.sort_by([(key, "ascending") for key in question.by])
        if ours.shape != theirs.shape:
            return False
        pairs = [(a.to_numpy(), b.to_numpy()) for a, b in zip(ours, theirs, strict=True)]
        return all(
            np.allclose(a, b, 1e-9, 1e-12, equal_nan=True)
            if a.dtype.kind == "f"
            else (a == b).all()
            for a, b in pairs
        )

    return race(row, (lambda: sides.ask_ours(question), lambda: sides.ask_theirs(question)), agree)


def load(sides: Sides, repeats: int = REPEATS) -> Row:
    return race(LOAD, (sides.load_ours, sides.load_theirs), lambda a, b: bool(a == b), repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", type=Path, help="the program warpfold-server")
    parser.add_argument("prefixes", nargs="*", metavar="PREFIX", help="run the rows that begin so")
    parser.add_argument(
        "--rows", type=int, default=10**8, help="a multiple of 1,000 (default: 10^8)"
    )
    arguments = parser.parse_intermixed_args()
    prefixes = tuple(arguments.prefixes) or ("",)
    with prepared(arguments.server, arguments.rows) as sides:
        if LOAD.startswith(prefixes):
            print(load(sides).line(), end="", flush=True)
        else:
            sides.load_ours()
            sides.load_theirs()
        for row in QUESTIONS:
            if row.startswith(prefixes):
                print(ask(sides, row).line(), end="", flush=True)


if __name__ == "__main__":
    main()
