"""95% confidence intervals, in percent, that are valid for small samples and near 0 or 100."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest, norm


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def estimate_accuracy(is_correct: np.ndarray) -> Estimate:
    """Return the mean of the (N,) booleans `is_correct` with its Wilson score interval."""
    lower_bound, upper_bound = binomtest(int(is_correct.sum()), len(is_correct)).proportion_ci(
        method='wilson'
    )
    return Estimate(100 * is_correct.mean(), 100 * lower_bound, 100 * upper_bound)


def estimate_gain(is_correct: np.ndarray, baseline: np.ndarray) -> Estimate:
    """Return the paired accuracy difference over `baseline` with its Bonett-Price interval."""
    improved_count, regressed_count = (is_correct > baseline).sum(), (is_correct < baseline).sum()
    adjusted_count = len(is_correct) + 2
    center = (improved_count - regressed_count) / adjusted_count
    margin = norm.ppf(0.975) * np.sqrt(
        ((improved_count + regressed_count + 2) / adjusted_count - center**2) / adjusted_count
    )
    lower_bound, upper_bound = max(center - margin, -1), min(center + margin, 1)
    return Estimate(
        100 * (improved_count - regressed_count) / len(is_correct),
        100 * lower_bound,
        100 * upper_bound,
    )
