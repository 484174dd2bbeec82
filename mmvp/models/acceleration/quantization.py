"""Reduced-precision linear layers: dynamic int8 quantization on an x86 CPU, fp16 on a GPU."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvp.models.acceleration.onednn import has_onednn_kernels

EPSILON = 1e-12
# In narrower layers, quantizing the inputs costs as much as the int8 matmul saves.
MIN_INT8_WIDTH = 192
# These oneDNN operators are private APIs. If either is missing, the layers run in floating point.
INT8_OPERATORS = ('qlinear_prepack', 'qlinear_pointwise')


def autocast_fp16(device: torch.device) -> torch.autocast:
    """Autocast to fp16 on a GPU, where it has three more mantissa bits than bf16."""
    return torch.autocast(device.type, torch.float16, enabled=device.type == 'cuda')


def should_use_int8(weight: Tensor) -> bool:
    return (
        min(weight.shape) >= MIN_INT8_WIDTH
        and weight.dtype == torch.float32
        and has_onednn_kernels(weight)
        and all(hasattr(torch.ops.onednn, name) for name in INT8_OPERATORS)
    )


def quantize_linear(weight: Tensor, bias: Tensor, gain: float = 1.0) -> Callable[[Tensor], Tensor]:
    """Approximate `gain * F.linear(x, weight, bias)`. Call the result under `autocast_fp16`."""
    if should_use_int8(weight):
        return Int8Linear(weight, bias, gain)
    dtype = torch.float16 if weight.is_cuda else weight.dtype
    return partial(F.linear, weight=(gain * weight).to(dtype), bias=(gain * bias).to(dtype))


class Int8Linear:
    """Quantizes each input row to its own range, so it needs no calibration or batch statistics."""

    def __init__(self, weight: Tensor, bias: Tensor | None, gain: float = 1.0) -> None:
        # AVX2 accumulates two adjacent products in 16 bits, so the sum of two adjacent weights
        # must also fit 8 bits. That keeps more precision than the usual 7-bit weights.
        pair_sums = weight[:, :-1:2] + weight[:, 1::2]
        scales = torch.maximum(_compute_absmax(weight), _compute_absmax(pair_sums)) / 127
        quantized_weight = (weight / scales[:, None]).round_()
        self._scales = gain * scales
        self._bias = torch.zeros_like(scales) if bias is None else gain * bias
        self._row_sums = quantized_weight.sum(dim=1) * self._scales
        self._weight = quantized_weight.short().char()
        self._packed_weight = torch.ops.onednn.qlinear_prepack(self._weight, None)
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        minimum, maximum = rows.amin(dim=1, keepdim=True), rows.amax(dim=1, keepdim=True)
        scale = (maximum - minimum).clamp_min(EPSILON) / 255
        scaled_rows = (rows - minimum).div_(scale)
        # The export flag is process-wide, but only the exporting thread has fake tensors.
        if type(inputs) is not Tensor and torch.onnx.is_in_onnx_export():
            outputs = (
                self._emit_onnx_matmul(scaled_rows) * scale + self._bias + minimum * self._row_sums
            )
        else:
            outputs = self._run_matmul(scaled_rows)
            torch.addcmul(self._bias, outputs, scale, out=outputs)
            outputs.addr_(minimum[:, 0], self._row_sums)
        return outputs.view(*inputs.shape[:-1], outputs.shape[1])

    def _run_matmul(self, scaled_rows: Tensor) -> Tensor:
        quantized_rows = scaled_rows.round_().short().byte()  # A direct uint8 cast is slower.
        weights = (self._packed_weight, self._scales, self._zero_points, None)
        return torch.ops.onednn.qlinear_pointwise(
            quantized_rows, 1.0, 0, *weights, 1.0, 0, torch.float32, 'none', [], ''
        )

    def _emit_onnx_matmul(self, scaled_rows: Tensor) -> Tensor:
        shape = (scaled_rows.shape[0], len(self._weight))
        quantized_rows = torch.onnx.ops.symbolic(
            'QuantizeLinear',
            (scaled_rows, scaled_rows.new_ones(())),
            dtype=torch.uint8,
            shape=scaled_rows.shape,
        )
        operands = (quantized_rows, self._weight.T)
        outputs = torch.onnx.ops.symbolic('MatMulInteger', operands, dtype=torch.int32, shape=shape)
        return outputs.float() * self._scales


def _compute_absmax(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(dim=1), -rows.amin(dim=1)).clamp_min(EPSILON)
