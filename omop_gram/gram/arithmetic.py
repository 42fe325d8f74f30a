"""The fastest forms of the operations that take most of a step."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

WIDE = 100  # from this many hidden units on, matrix products outweigh everything else
SPARE_ROWS = 4  # at least, in bfloat16, where each new shape of a product compiles a kernel


def product_type(device: torch.device, hidden: int) -> torch.dtype | None:
    """bfloat16 doubles the speed of products on a device that has it. Weights, sums and losses keep their own type."""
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
def tuned_for_training(device: torch.device, hidden: int) -> Iterator[None]:
    """TF32 products on a GPU; no denormals, which L2 breeds and CPUs crawl on."""
    precision, collects = torch.get_float32_matmul_precision(), gc.isenabled()
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    torch.set_flush_denormal(True)
    gc.disable()  # Steps leave no cycles, but their many views set off full collections.
    torch.empty(30 << 20, dtype=torch.uint8)  # Once it has freed so much, glibc keeps a step's memory for the next.
    try:
        with threads_for(hidden):
            yield
    finally:
        if collects:
            gc.enable()
        torch.set_flush_denormal(False)
        torch.set_float32_matmul_precision(precision)


def tanh_(values: Tensor) -> Tensor:
    """In place, and without a gradient. On a CPU NumPy's is several times as fast."""
    if values.is_cuda or values.dtype == torch.bfloat16:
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


def linear(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """In the type of `values`."""
    return torch.nn.functional.linear(values, weight.to(values.dtype), bias.to(values.dtype))


def lowered(values: Tensor, low: torch.dtype | None) -> Tensor:
    """In the type `low`, if one is given, and then with spare rows of zeros up to a round number."""
    return values if low in (None, values.dtype) else _Lowered.apply(values, low)


class _Lowered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, low: torch.dtype) -> Tensor:
        ctx.rows, ctx.type, least = len(values), values.dtype, len(values) + SPARE_ROWS
        multiple = max(128, 2 ** least.bit_length() // 16)
        padded = values.new_empty(least + -least % multiple, values.shape[1], dtype=low)
        padded[: ctx.rows], padded[ctx.rows :] = values, 0
        return padded

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad[: ctx.rows].to(ctx.type), None
