"""The figures that the docs compute, and their way onto the pages."""

import re
from pathlib import Path

import pytest
from harness import catalog, command, losses, python_client, table_queries, tables
from harness.results import Results, Row
from harness.tensors import cases

ROOT = Path(__file__).parents[2]


def results_of(*rows):
    results = Results({"GPU": "any"})
    results.add([Row("stream.8", 300, 200), Row("call.latency", 0.25, 0.2)])
    results.add([Row("resident.sum", 2, 32, {"NumPy": 1000}), *rows])
    return results


def test_the_pages_show_the_published_results():
    pages = [(ROOT / name).read_text("utf-8") for name in ("README.md", "docs/performance.md")]
    parts = tables.blocks(Results.read(ROOT / "bench/results"))
    assert tables.fill(pages, parts) == pages, "run scripts/publish-benchmarks"


@pytest.mark.parametrize(("local_ms", "queries"), [(32, 10), (31.9, 11), (1000, 1), (2, None)])
def test_an_upload_is_repaid_by_whole_queries(local_ms, queries):
    results = results_of(Row("resident.sum", 2, local_ms, {"NumPy": 2000}))
    assert losses.sums_that_repay_an_upload(results) == queries


def test_the_faster_side_counts_the_call_and_the_best_local_library():
    results = results_of(
        Row("size.32GiB", 11, 11),
        Row("size.1GiB", 0.4, 0.4, {"NumPy": 200, "PyTorch on all cores": 8}),
        Row("size.4MiB", 0.01, 0.01, {"NumPy": 0.6, "PyTorch on all cores": 0.1}),
    )
    assert losses.largest_better_local(results).id == "size.4MiB"
    assert "Up to 4 MiB," in tables.blocks(results)["losses"]


def test_every_row_of_the_programs_has_a_description():
    sources = [*(ROOT / "bench").glob("*_bench.cc"), ROOT / "bench/service/rows.cc"]
    text = "".join(path.read_text("utf-8") for path in sources)
    ids = set(re.findall(r'(?:\{|\.id = |whole\(|gibibyte\()"(\w+(?:\.\w+)+)",', text))
    # This one needs PyTorch, so it is read and not imported.
    ids |= set(
        re.findall(
            r'"(torch\.[\w.]+)": ', (ROOT / "bench/harness/torch_calls.py").read_text("utf-8")
        )
    )
    ids |= {
        command.ROW,
        python_client.ROW,
        table_queries.LOAD,
        *table_queries.QUESTIONS,
        *cases.FIXED,
        *(row_id for ids in cases.SUMMARIES.values() for row_id in ids),
    }
    listed = catalog.listed_ids()
    assert ids == {row_id for row_id in listed if not row_id.startswith("size.")}
    assert all(catalog.entry(row_id).work for row_id in listed)


def test_a_row_without_a_description_is_not_published():
    with pytest.raises(ValueError, match="does not describe novel"):
        tables.blocks(results_of(Row("novel", 3, 2)))


def test_a_miss_is_marked_and_a_peer_is_a_ratio():
    parts = tables.blocks(results_of(Row("sum.f32", 3, 2, {"PyTorch": 5})))
    assert "| 1.50 | 1.05, **missed** | PyTorch 2.50 |" in parts["rows"]
    assert "Missed: `sum.f32`" in parts["score"]


def test_a_loss_is_to_a_rival_and_never_to_a_floor():
    parts = tables.blocks(
        results_of(
            Row("scatter.worst", 3, 2, case="narrow"),
            Row("scatter.sparse", 2.4, 2),
            Row("rows.8", 3, 1, {"PyTorch": 5}),
            Row("rows.64", 4, 1, {"PyTorch": 2}),
        )
    )
    assert re.findall(r"\*\*([^*]+)\*\*.*: (`.*)\.", parts["losses"]) == [
        ("Slower than `index_add_`", "`scatter.worst` (1.50)"),
        ("Slower than PyTorch", "`rows.64` (2.00)"),
        ("Far from the speed of memory", "`rows.64` (4.00)"),
    ]
    assert "drawn scatter-adds: `narrow`" in parts["rows"]


def test_the_headline_starts_with_scatter_add_and_compares_with_pytorch():
    scatter = Row("scatter.f32.64", 1, 4, {"PyTorch, deterministic": 5})
    parts = tables.blocks(results_of(Row("sum.f32", 3, 2, {"PyTorch": 6}), scatter))
    assert [line.split(" | ", 1)[1] for line in parts["headline"].splitlines()[2:]] == [
        "1.00 | 4.00 | 5.00 | 0.250 |",
        "3.00 | 6.00 |  | 0.500 |",
    ]
    assert "charts/scatter.svg" in parts["scatter"]
    assert "charts/" not in parts["shapes"]


@pytest.mark.parametrize(
    ("value", "text"), [(1374.2, "1,370"), (9.996, "10.0"), (1, "1.00"), (0.00001254, "0.0000125")]
)
def test_numbers_have_three_digits(value, text):
    assert tables.number(value) == text


def test_filling_keeps_the_prose_and_needs_a_place_for_each_part():
    page = "before\n<!-- figures: a -->\n{}<!-- end -->\nafter\n"
    assert tables.fill([page.format("old\n")], {"a": "new\n"}) == [page.format("new\n")]
    with pytest.raises(ValueError, match="places"):
        tables.fill([page.format("")], {"a": "", "b": ""})
