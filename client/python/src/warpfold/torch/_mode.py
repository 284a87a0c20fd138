"""The dispatch mode that replaces the covered operators, and leaves all others as they were."""

import contextlib
import functools
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.utils._python_dispatch import TorchDispatchMode

from warpfold.torch._covered import REPLACEMENTS

# PyTorch turns these off below a mode, so a kernel's own lazy views would lose their signs.
_LAZY_VIEWS = DispatchKeySet(DispatchKey.Conjugate) | DispatchKeySet(DispatchKey.Negative)


class ExactMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def note(self, result: object) -> None:
        """Sees what each operator returns."""

    def __torch_dispatch__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if any(issubclass(each, FakeTensor | FunctionalTensor) for each in types):
            return func(*args, **kwargs)  # A tracer's own mode takes these.
        # A subclass such as DTensor goes first, and its calls on plain tensors then come here.
        if any(map(_dispatches, types)):
            return NotImplemented
        replacement = REPLACEMENTS.get(func)
        result = replacement(*args, **kwargs) if replacement else NotImplemented
        if result is NotImplemented:
            result = self._pass_on(func, args, kwargs)
        self.note(result)
        return result

    def _pass_on(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        kernels = _kernels(func)
        if "CompositeImplicitAutograd" in kernels and not kernels & {"CPU", "CUDA"}:
            # It only calls other operators, and gets here whole only where autograd is skipped.
            # They must see what they would have seen, where a cast by autocast is the last.
            cast = any(
                f"Autocast{x.device.type.upper()}" in kernels
                for x in torch.utils._pytree.tree_leaves(args)
                if isinstance(x, Tensor)
            )
            uncast = torch._C._DisableAutocast if cast else contextlib.nullcontext
            with torch.overrides.enable_reentrant_dispatch(), uncast(), self:
                return func._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        included = torch._C._dispatch_tls_local_include_set()
        excluded = torch._C._dispatch_tls_local_exclude_set() - _LAZY_VIEWS
        with torch._C._ForceDispatchKeyGuard(included, excluded):
            return func(*args, **kwargs)


def _dispatches(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not Tensor.__torch_dispatch__


@functools.cache
def _kernels(func: Any) -> frozenset[str]:
    """Those of the dispatch keys that matter here for which an operator has a kernel."""
    if not isinstance(func, torch._ops.OpOverload) or not torch._C._dispatch_has_kernel(
        func.name()
    ):
        return frozenset()
    keys = ("CompositeImplicitAutograd", "CPU", "CUDA", "AutocastCPU", "AutocastCUDA")
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    return frozenset(key for key in keys if has(func.name(), key))


class _Uncompiled:
    """Keeps `torch.compile` from running, in the whole process, while any thread is inside.

    Under a mode the compiler would fail where a whole graph is asked for, and elsewhere it might
    give a function up for good.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._inside = 0
        self._stance = contextlib.ExitStack()

    @torch._disable_dynamo
    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._stance.enter_context(torch.compiler.set_stance("force_eager"))

    @torch._disable_dynamo
    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._inside == 0:
                self._stance.close()


UNCOMPILED = _Uncompiled()
