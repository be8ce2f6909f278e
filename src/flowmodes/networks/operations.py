"""Faster forms of two operations on a CPU. They give the usual results to within rounding.

In float32, PyTorch leaves matrix products and tanh to MKL, which does not use AVX-512 on AMD's
processors. oneDNN's products are then twice as fast, and a tanh from the sigmoid several times.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# With fewer multiplications, the call costs more than it saves.
LARGE = 2**22
_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def _gains(x: Tensor) -> bool:
    return (
        _AVX512
        and x.is_cpu
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        # Tools that transform a network know only the usual operations.
        and not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and not torch._C._are_functorch_transforms_active()
    )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        rows, inputs = gradient.reshape(-1, len(weight)), x.reshape(-1, x.shape[-1])
        # oneDNN copies a transposed first factor, which a long one is not worth.
        product = linear if len(rows) < max(weight.shape) else functional.linear
        return (
            linear(gradient, weight.T) if needed[0] else None,
            product(rows.T, inputs.T) if needed[1] else None,
            rows.sum(0) if needed[2] else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    faster = _ONEDNN and x.numel() * len(weight) >= LARGE and _gains(x)
    return _Product.apply(x, weight, bias) if faster else functional.linear(x, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        result = x.mul(2).sigmoid_().mul_(2).sub_(1)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)


def tanh(x: Tensor) -> Tensor:
    return _Tanh.apply(x) if _gains(x) else x.tanh()
