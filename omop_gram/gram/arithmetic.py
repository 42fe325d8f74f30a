"""The fastest forms of the operations that take most of a step."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

WIDE = 100  # from this many hidden units on, matrix products outweigh everything else
_ROWS = 128


def product_type(device: torch.device, hidden: int) -> torch.dtype | None:
    """bfloat16 doubles the speed of large products on a device that has it. All else stays in the weights' type."""
    if hidden < WIDE:
        return None
    on_gpu = device.type == "cuda"
    has_it = torch.cuda.get_device_capability(device)[0] >= 8 if on_gpu else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_it else None


@contextmanager
def threads_for(hidden: int) -> Iterator[None]:
    """One for a narrow network. More gain little, and on a busy machine their waiting costs ten times the work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if hidden < WIDE else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def tuned_for_training(hidden: int) -> Iterator[None]:
    """No denormals, which L2 breeds and CPUs crawl on. The precision of float32 products is the host program's."""
    flushes, collects = sys.float_info.min / 2 == 0, gc.isenabled()
    torch.set_flush_denormal(True)
    gc.disable()  # Steps leave no cycles, but their many views set off full collections.
    _keep_freed_memory()
    try:
        with threads_for(hidden):
            yield
    finally:
        if collects:
            gc.enable()
        torch.set_flush_denormal(flushes)


def _keep_freed_memory() -> None:
    """glibc hands each step's memory back to the system, unless it has once freed a larger block (up to 32 MB)."""
    torch.empty(30 << 20, dtype=torch.uint8)


def tanh_(values: Tensor) -> Tensor:
    """In place, and without a gradient. On a CPU NumPy's is several times as fast."""
    if values.is_cuda:
        return values.tanh_()
    array = values.detach().numpy()
    np.tanh(array, out=array)
    return values


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.mark_dirty(tanh_(values))
        ctx.save_for_backward(values)
        return values

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(grad, *ctx.saved_tensors)


def linear(values: Tensor, weight: Tensor, bias: Tensor, low: torch.dtype | None) -> Tensor:
    """With the products in the type `low`, if one is given."""
    return lowered_linear(values, weight, bias, low)[: len(values)].to(values.dtype)


def lowered_linear(values: Tensor, weight: Tensor, bias: Tensor, low: torch.dtype | None) -> Tensor:
    """The same, left `lowered`."""
    values = lowered(values, low)
    return torch.nn.functional.linear(values, weight.to(values.dtype), bias.to(values.dtype))


def lowered(values: Tensor, low: torch.dtype | None) -> Tensor:
    """In the type `low`, if one is given, and then with rows of zeros, because each new shape compiles a kernel."""
    return _Lowered.apply(values, low) if low else values


class _Lowered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, low: torch.dtype) -> Tensor:
        ctx.rows, ctx.type = len(values), values.dtype
        multiple = max(_ROWS, 2 ** ctx.rows.bit_length() // 16)  # eight shapes from one power of two to the next
        padded = values.new_empty(ctx.rows + -ctx.rows % multiple, values.shape[1], dtype=low)
        padded[: ctx.rows], padded[ctx.rows :] = values, 0
        return padded

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad[: ctx.rows].to(ctx.type), None
