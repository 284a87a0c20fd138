"""The extension's own interface, on plain addresses."""

import numpy as np
import pytest

import warpfold

native = pytest.importorskip("warpfold._native")

VECTOR = ("a", "f64", (3,), ())


def at(*arrays):
    return [each.ctypes.data for each in arrays]


def test_a_plan_tells_its_results_and_runs_on_strides():
    x = np.arange(6, dtype=np.float32).reshape(2, 3).T
    plan = native.Plan(["sum", "argmax"], [("a", "f32", x.shape, (1, 3))], axes=[1])
    assert plan.results == [("f64", (3,)), ("i64", (3,))]
    assert not plan.can_fault
    sums, places = np.empty(3), np.empty(3, np.int64)
    scratch = np.empty(plan.scratch_bytes, np.uint8)
    plan.run(at(x), at(sums, places), scratch=scratch.ctypes.data)
    assert (sums.tolist(), places.tolist()) == ([3, 5, 7], [1, 1, 1])


def test_a_fault_is_raised_or_left_for_later():
    x, keys, out = np.ones(3), np.array([0, 7, 1]), np.empty(2)
    plan = native.Plan(["sum"], [VECTOR, ("keys", "i64", (3,), ())], groups=2)
    with pytest.raises(warpfold.InvalidArgumentError, match="7"):
        plan.run(at(x, keys), at(out))
    fault = np.zeros(3, np.int64)
    plan.run(at(x, keys), at(out), fault=fault.ctypes.data)
    kind, position, key = fault.tolist()
    assert kind != 0
    assert (position, key) == (1, 7)


def test_words_add_up():
    plan = native.Plan(["l1"], [VECTOR])
    parts = np.array([[2.0**53, 0.5, -0.5], [-1, 0, 0]])
    words, out = np.empty((2, plan.word_count), np.int64), np.empty(())
    for part, row in zip(parts, words, strict=True):
        plan.pieces_to_words([(part.ctypes.data, "f64", 3)], row.ctypes.data)
    total = words.sum(0)
    plan.finish_words(total.ctypes.data, at(out))
    assert out == 2**53 + 2


def test_an_integer_bound_is_not_rounded():
    x, out = np.array([2**60, 2**60 + 1, 2**60 + 2]), np.empty((), np.int64)
    operands = [("a", "i64", (3,), ()), ("filter", "i64", (3,), ())]
    native.Plan(["count"], operands, bounds=[(2**60 + 1, 1e30)]).run(at(x, x), at(out))
    assert out == 2


@pytest.mark.parametrize(
    ("operand", "keywords", "kind", "message"),
    [
        (("c", "f64", (3,), ()), {}, warpfold.InvalidArgumentError, "unknown role 'c'"),
        (VECTOR, {"nan": "omit"}, warpfold.InvalidArgumentError, "unknown NaN policy"),
        (VECTOR, {"bounds": [(0, 1)]}, warpfold.InvalidArgumentError, "bounds than filters"),
        (VECTOR, {"axis": [0]}, TypeError, "unknown keyword 'axis'"),
        (VECTOR, {"ddof": "one"}, TypeError, "bad ddof"),
    ],
)
def test_a_bad_request(operand, keywords, kind, message):
    with pytest.raises(kind, match=message):
        native.Plan(["sum"], [operand], **keywords)


def test_the_addresses_are_counted():
    with pytest.raises(warpfold.InvalidArgumentError, match="takes 1 outputs, but there are 0"):
        native.Plan(["sum"], [VECTOR]).run([8], [])
