"""Evaluation metrics."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from mmaction.registry import METRICS
from mmengine.evaluator import BaseMetric

# An MSE up to this value is floating-point rounding from normalization, and counts as zero.
MSE_TOLERANCE = 1e-13


def compute_psnr(mse: float) -> float:
    """Return the PSNR in dB, for pixel values in [0, 1]."""
    return -10 * math.log10(mse) if mse > MSE_TOLERANCE else math.inf


@METRICS.register_module()
class PSNR(BaseMetric):
    """PSNR between the input and the prompted pixels: over all clips, and the minimum."""

    default_prefix = 'prompt'

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results.extend(sample['pixel_mse'] for sample in data_samples)

    def compute_metrics(self, results: list[float]) -> dict[str, float]:
        return {'psnr': compute_psnr(fmean(results)), 'worst_psnr': compute_psnr(max(results))}
