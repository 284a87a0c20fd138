"""Loads the extension when it is first needed. A package built from client/python has none."""

import importlib
from typing import TYPE_CHECKING, Any

from warpfold._errors import from_code

_MISSING = (
    "this copy of warpfold can only call a server, with warpfold.Client. To reduce arrays in this "
    "process, install it from the top of its repository, not from client/python: pip install ."
)
_NO_CUDA = (
    "the array is on a GPU, but this copy of warpfold has only the CPU back end, because no usable "
    "nvcc was found when it was built. Put nvcc on the PATH and install it again with "
    "--force-reinstall --no-cache-dir, or move the array to the host"
)


def _load() -> Any:
    try:
        return importlib.import_module("warpfold._native")
    except ModuleNotFoundError:
        raise ImportError(_MISSING) from None


class _Lazy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Such as what doctest and debuggers probe for.
            raise AttributeError(name)
        value = getattr(_load(), name)
        setattr(self, name, value)  # Later uses then find it without this call.
        return value


if TYPE_CHECKING:
    from warpfold import _native as native
else:
    native = _Lazy()

__all__ = ["check_cuda", "native"]


def check_cuda() -> None:
    """pip hides what the build says, so this is where most users learn that it had no CUDA."""
    if not native.has_cuda:
        raise from_code("FAILED_PRECONDITION", _NO_CUDA)
