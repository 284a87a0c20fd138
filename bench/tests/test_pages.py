"""The figures that the docs compute, and their way onto the pages."""

from pathlib import Path

import pytest
from harness import distance, tables
from harness.results import Results, Row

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
    upload = distance.Upload.of(results_of(Row("resident.sum", 2, local_ms)))
    assert upload.repaid_after("PyTorch on all cores") == queries


def test_the_faster_side_counts_the_call_and_the_best_local_library():
    results = results_of(
        Row("size.32GiB", 11, 11),
        Row("size.1GiB", 0.4, 0.4, {"NumPy": 200, "PyTorch on all cores": 8}),
        Row("size.4MiB", 0.01, 0.01, {"NumPy": 0.6, "PyTorch on all cores": 0.1}),
    )
    assert [(size.label, size.faster) for size in distance.sizes(results)] == [
        ("4 MiB", "Local CPU"),
        ("1 GiB", "Warpfold"),
        ("32 GiB", None),
    ]


def test_rows_without_a_description_appear_under_their_ids():
    parts = tables.blocks(results_of(Row("novel", 3, 2), Row("size.odd", 1, 1), Row("keys.9", 1)))
    assert "| `novel` | 3.00 | 1.50 |" in parts["other-kernels"]
    assert "`size.odd`" in parts["other-kernels"]
    assert "`keys.9`" in parts["keys"]


def test_a_miss_is_marked_and_a_peer_is_a_ratio():
    parts = tables.blocks(results_of(Row("sum.f32", 3, 2, {"PyTorch": 5})))
    assert "| 1.50 | 1.05, **missed** | 2.50 |" in parts["kernels"]
    assert "Missed: `sum.f32`" in parts["score"]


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
