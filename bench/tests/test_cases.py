"""The drawn cases, and the rows that sum them up."""

import math

import pytest
from harness.results import Row
from harness.tensors import cases, summary


def test_a_case_depends_on_its_seed_and_number_alone():
    every = cases.select([], 1)
    assert len(every) == len(cases.FIXED) + 250
    assert cases.select(["shapes.17"], 1) == {"shapes.17": every["shapes.17"]}
    assert cases.select(["shapes.17"], 2) != {"shapes.17": every["shapes.17"]}
    assert len(cases.select(["scatter.worst", "logits"], 1)) == 52


@pytest.mark.parametrize("seed", range(10))
def test_drawn_reductions_keep_their_bounds(seed):
    drawn = cases.select(["shapes"], seed).values()
    for case in drawn:
        item = cases.ITEM_BYTES[case.dtype]
        size = math.prod(case.shape) * item
        assert 0.98 * cases.LEAST_BYTES < size < 1.02 * cases.MOST_REDUCTION_BYTES
        strides = case.strides or cases.packed_strides(case.shape)
        last = sum((n - 1) * step for n, step in zip(case.shape, strides, strict=True))
        assert size <= (case.offset + last + 1) * item <= 2 * size
        assert case.op != "argmax" or len(case.axes) in (1, len(case.shape))
    assert 20 < sum(case.strides is not None for case in drawn) < 60
    assert {case.op for case in drawn} == set(cases.OPERATIONS)
    assert {len(case.shape) for case in drawn} == {1, 2, 3, 4}
    assert any(case.shape[-1] < 8 for case in drawn)


@pytest.mark.parametrize("seed", range(10))
def test_drawn_scatters_keep_their_bounds(seed):
    for case in cases.select(["scatter.worst"], seed).values():
        assert 1 <= case.width <= 8192
        assert 0.099 < case.rows / case.groups < 15_000
        assert cases.LEAST_BYTES <= case.moved_bytes < 2.01 * cases.MOST_SCATTER_BYTES


def test_summaries_take_only_the_drawn_cases_of_their_family():
    chosen = cases.select([], 1)
    rows = [Row("shapes.0", 8, 2), Row("shapes.1", 2, 8), Row("shapes.2", 16, 2)]
    rows += [Row("scatter.0", 1, 2), Row("scatter.cancelling", 9, 1)]
    found = {row.id: row for row in summary.summaries(rows, chosen, [])}
    assert found["shapes.geomean"].ratio == pytest.approx(2, rel=1e-3)
    assert (found["shapes.worst"].ratio, found["scatter.worst"].ratio) == (8, 0.5)
    assert Row.parse(found["shapes.worst"].line()).case == str(chosen["shapes.2"])
    assert summary.summaries(rows, chosen, ["shapes.2"]) == []
