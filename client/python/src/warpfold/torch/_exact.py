"""Gives Warpfold's operators to code that calls PyTorch's."""

import contextlib
import functools
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from warpfold.torch._covered import REPLACEMENTS

_MARK = "warpfold.exact"


@contextlib.contextmanager
def exact() -> Iterator[None]:
    """Within it, this thread's sums, means, norms and scatters are exact, and rounded once.

    So are those in the backward pass of what it computes, even if that runs after the block.
    docs/pytorch.md lists what it covers. It also serves as a decorator.
    """
    mode = _Exact()
    with _UNCOMPILED, mode:
        yield
    _mark([x.grad_fn for x in list(mode.results.values())])


class _Uncompiled:
    """Keeps `torch.compile` from running, in the whole process, while any thread is inside.

    Under a mode the compiler would fail where a whole graph is asked for, and elsewhere it might
    give a function up for good.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._stance = contextlib.ExitStack()

    @torch._disable_dynamo
    def __enter__(self) -> None:
        with self._lock:
            if self._inside == 0:
                self._stance.enter_context(torch.compiler.set_stance("force_eager"))
            self._inside += 1

    @torch._disable_dynamo
    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._inside == 0:
                self._stance.close()


_UNCOMPILED = _Uncompiled()


class _Exact(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        # Autograd gives a result its node only after this mode has returned it.
        self.results: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if any(issubclass(each, FakeTensor | FunctionalTensor) for each in types):
            return func(*args, **kwargs or {})  # A tracer's own mode takes these.
        # A subclass such as DTensor goes first, and its calls on plain tensors then come here.
        if any(each is not Tensor for each in types):
            return NotImplemented
        result = self._compute(func, args, kwargs or {})
        for x in result if isinstance(result, tuple | list) else (result,):
            if isinstance(x, Tensor) and not x.is_inference():
                self.results[id(x)] = x
        return result

    def _compute(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if replacement := REPLACEMENTS.get(func):
            result = replacement(*args, **kwargs)
            if result is not NotImplemented:
                return result
        elif _is_composite(func):
            with self:
                return func._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        return func(*args, **kwargs)


@functools.cache
def _is_composite(func: Any) -> bool:
    """Whether it only calls other operators. Such a one gets here only if autograd is skipped."""
    if not isinstance(func, torch._ops.OpOverload) or func.namespace != "aten":
        return False
    name = func.name()
    if not torch._C._dispatch_has_kernel(name):
        return False
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    return bool(has("CompositeImplicitAutograd") and not (has("CPU") or has("CUDA")))


def _mark(nodes: list[Any]) -> None:
    """Has these nodes of autograd, and all that they lead to, run under the mode."""
    mode = _Exact()

    # If a node fails, autograd restores its thread's modes.
    def enter(*_: object) -> None:
        _push_mode(mode)

    def leave(*_: object) -> None:
        _pop_mode()

    while nodes:
        node = nodes.pop()
        # A node with no successor belongs to a parameter, and outlives the graph.
        if node is not None and node.next_functions and _MARK not in node.metadata:
            node.metadata[_MARK] = True
            node.register_prehook(enter)
            node.register_hook(leave)
            nodes += [successor for successor, _ in node.next_functions]
