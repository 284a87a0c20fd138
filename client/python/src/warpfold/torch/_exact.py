"""Gives Warpfold's operators to code that calls PyTorch's."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _pop_mode, _push_mode

from warpfold.torch._mode import UNCOMPILED, ExactMode

_MARK = "warpfold.exact"


@contextlib.contextmanager
def exact() -> Iterator[None]:
    """Within it, this thread's sums, means, norms and scatters are exact, and rounded once.

    So are those in the backward pass of what it computes, even if that runs after the block.
    docs/pytorch.md lists what it covers. It also serves as a decorator.
    """
    mode = _Block()
    with UNCOMPILED, mode:
        yield
    _mark(list(mode.results.values()), mode.first_node)


class _Block(ExactMode):
    """Remembers its results, since autograd gives each its node only once it has been returned."""

    def __init__(self) -> None:
        super().__init__()
        self.first_node = torch.autograd._get_sequence_nr()
        self.results: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def note(self, result: object) -> None:
        # `swap_tensors` refuses what has a weak reference, so only what may get a node has one.
        # The forward pass of a custom function turns off both kinds of gradient; no_grad, only one.
        if not torch.is_grad_enabled() and torch._C._is_fwd_grad_enabled():
            return
        for x in result if isinstance(result, tuple | list) else (result,):
            # A write to a view changes its base's node.
            for each in (x, x._base) if isinstance(x, Tensor) and not x.is_inference() else ():
                if each is not None and not isinstance(each, torch.nn.Parameter):
                    self.results[id(each)] = each


def _mark(tensors: Iterable[Tensor | None], first_node: int) -> None:
    """Has the nodes that made these tensors run under the mode, back to the one so numbered."""
    nodes = []
    for x in tensors:
        # A view that was outdated by a write to its base has no gradient any more.
        with contextlib.suppress(RuntimeError):
            nodes.append(None if x is None else x.grad_fn)
    while nodes:
        node = nodes.pop()
        # A node with no successor belongs to a parameter, and outlives the graph.
        if node is None or not node.next_functions or node._sequence_nr() < first_node:
            continue
        if _MARK not in node.metadata:
            node.metadata[_MARK] = True
            node.register_prehook(_enter_node)
            node.register_hook(_leave_node)
            nodes += [successor for successor, _ in node.next_functions]


class _Node(ExactMode):
    """If its node fails, autograd only drops it from the thread's modes."""

    def __init__(self) -> None:
        super().__init__()
        self.first_node = torch.autograd._get_sequence_nr()
        UNCOMPILED.__enter__()
        self.end = weakref.finalize(self, UNCOMPILED.__exit__)


def _enter_node(_: Any) -> None:
    _push_mode(_Node())


def _leave_node(gradients: Iterable[Tensor | None], _: Any) -> None:
    mode = _pop_mode()
    mode.end()
    _mark(gradients, mode.first_node)  # Under create_graph, they have nodes of their own.
