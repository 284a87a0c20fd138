"""Warpfold's library on PyTorch's tensors, through bench/tensor_bench.cc."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path

import torch
from torch import Tensor

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f64": torch.float64}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class LibraryError(Exception):
    """The library refused a request, or failed to run it."""


class _Request(ctypes.Structure):
    _fields_ = (
        ("op", c_char_p),
        ("dtype", c_char_p),
        ("values", c_void_p),
        ("rank", c_int64),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("axis_count", c_int64),
        ("axes", POINTER(c_int64)),
        ("keys", c_void_p),
        ("groups", c_int64),
        ("k", c_int64),
        ("cuda", c_int64),
    )


def load(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path.resolve()))
    library.MakePlan.restype = library.RunPlan.restype = library.ExplainFault.restype = c_char_p
    library.FreePlan.restype = None
    return library


def _check(reason: bytes | None) -> None:
    if reason is not None:
        raise LibraryError(reason.decode())


def _integers(values: Sequence[int]) -> "ctypes.Array[c_int64]":
    return (c_int64 * len(values))(*values)


class Plan:
    """A request with its scratch and its results, on the device of its tensors.

    On the CPU it takes one thread.
    """

    def __init__(
        self,
        library: ctypes.CDLL,
        op: str,
        x: Tensor,
        *,
        axes: Sequence[int] = (),
        keys: Tensor | None = None,
        groups: int = 0,
        k: int = 0,
    ) -> None:
        request = _Request(
            op=op.encode(),
            dtype=_NAMES[x.dtype].encode(),
            values=x.data_ptr(),
            rank=x.dim(),
            shape=_integers(x.shape),
            strides=_integers(x.stride()),
            axis_count=0 if len(axes) == x.dim() else len(axes),
            axes=_integers(axes),
            keys=None if keys is None else keys.data_ptr(),
            groups=groups,
            k=k,
            cuda=x.is_cuda,
        )
        self._library = library
        self._inputs = (x, keys)  # The plan has only their addresses.
        self._plan = c_void_p()
        result_bytes, scratch_bytes = c_size_t(), c_size_t()
        _check(library.MakePlan(*map(byref, (request, self._plan, result_bytes, scratch_bytes))))
        weakref.finalize(self, library.FreePlan, self._plan)

        # A cell that is never written stays NaN, or -1, and scratch starts dirty.
        self._results = x.new_full((result_bytes.value,), 0xFF, dtype=torch.uint8)
        self._scratch = x.new_full((scratch_bytes.value,), 0xFF, dtype=torch.uint8)
        self._fault = x.new_zeros(3, dtype=torch.int64)
        self._dtype = torch.int64 if op == "argmax" else x.dtype
        self._arguments = (
            self._plan,
            c_void_p(self._results.data_ptr()),
            c_void_p(self._scratch.data_ptr()),
            scratch_bytes,
            c_void_p(self._fault.data_ptr()),
        )

    def run(self) -> None:
        """On a GPU, it only queues the work."""
        _check(self._library.RunPlan(*self._arguments))

    def results(self) -> Tensor:
        """Those of the latest run, along one axis."""
        _check(self._library.ExplainFault(self._plan, _integers(self._fault.tolist())))
        return self._results.view(self._dtype)
