"""Kernel ridge regression on standardized feature blocks, fused with zero-shot logits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mmvp.fusion.calibration import compute_background_bias, estimate_map_weights
from mmvp.fusion.report import FitReport
from mmvp.fusion.scenes import (
    Origins,
    assign_folds,
    count_groups_per_class,
    find_scenes,
    resolve_origins,
)

REGULARIZATION = 0.2
# Added to each feature's standard deviation, as a fraction of the block's mean one.
DEVIATION_FLOOR = 0.3
# k: the ratio of within-class variance to the squared norm of a class's mean.
NOISE_TO_SIGNAL_RATIO = 3
# The priors of the zero-shot logits' weight and of the ridge scores' weight.
PRIOR_WEIGHTS = np.array([0.55, 12.0])


class RidgeWeights(NamedTuple):
    """K is the total size of all blocks."""

    mean: np.ndarray  # (K,)
    scale: np.ndarray  # (K,)
    weight: np.ndarray  # (C, K): applies to the standardized, L2-normalized blocks.
    text_weight: float
    text_bias: np.ndarray  # (C,)


def fit_ridge_fusion(
    blocks: Mapping[str, np.ndarray],
    kernel_weights: Mapping[str, float],
    embeddings: np.ndarray,
    backgrounds: np.ndarray,
    labels: np.ndarray,
    text_embeddings: np.ndarray,
    origins: Origins | None = None,
) -> tuple[RidgeWeights, FitReport]:
    """Fit on N clips. Each of `blocks` is (N, size), and the unit `embeddings` are (N, D)."""
    origins = resolve_origins(origins, labels, len(text_embeddings))
    scenes = find_scenes(embeddings, backgrounds, labels, origins)
    text_bias = compute_background_bias(
        embeddings @ text_embeddings.T, labels, origins.background_label
    )
    text_logits = embeddings @ text_embeddings.T + text_bias
    clip_counts = np.bincount(labels)
    means = [block.mean(axis=0) for block in blocks.values()]
    deviations = [block.std(axis=0) for block in blocks.values()]
    scales = [1 / (std + DEVIATION_FLOOR * std.mean() + 1e-9) for std in deviations]
    standardized = [(x - m) * s for x, m, s in zip(blocks.values(), means, scales, strict=True)]
    features = np.hstack([x / (np.linalg.norm(x, axis=1)[:, None] + 1e-9) for x in standardized])
    column_weights = np.repeat([kernel_weights[name] for name in blocks], list(map(len, means)))
    weighted_features = features * column_weights / sum(kernel_weights.values())
    kernel = weighted_features @ features.T

    unseen_logits, seen_logits = (
        np.stack([text_logits, compute_out_of_fold_scores(kernel, labels, fold_indices)])
        for fold_indices in (scenes.fold_indices, assign_folds(np.arange(len(labels)), labels))
    )
    weights = estimate_map_weights((unseen_logits + seen_logits) / 2, labels, PRIOR_WEIGHTS)
    predictions = (np.tensordot(weights, x, 1).argmax(axis=1) for x in (unseen_logits, seen_logits))
    report = FitReport(
        dict(text=float(weights[0]), ridge=float(weights[1])),
        clip_counts,
        count_groups_per_class(scenes.scene_ids, labels),
        scenes.are_time_blocks,
        *(100 * np.bincount(labels, row == labels) / clip_counts for row in predictions),
    )
    weight = weights[1] * solve_dual(kernel, labels).T @ weighted_features
    return RidgeWeights(np.hstack(means), np.hstack(scales), weight, weights[0], text_bias), report


def solve_dual(kernel: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return dual coefficients (N, C), from a `kernel` (N, N) and a clip of every class."""
    targets = np.eye(labels.max() + 1)[labels]
    dual = np.linalg.solve(kernel + REGULARIZATION * np.eye(len(labels)), targets)
    # Ridge favours classes with more clips. Equalize the weight norms, and then compensate for
    # noise: a direction estimated from n clips has a cosine of sqrt(n / (n + k)) with the true one.
    norms = np.sqrt((dual * (kernel @ dual)).sum(axis=0).clip(min=1e-12))
    gains = np.sqrt(1 + NOISE_TO_SIGNAL_RATIO / np.bincount(labels))
    return dual * (norms.mean() / norms) * (gains / gains.mean())


def compute_out_of_fold_scores(
    kernel: np.ndarray, labels: np.ndarray, fold_indices: np.ndarray
) -> np.ndarray:
    """Score each clip with a model of the other folds. Returns (N, C); zeros for fold -1."""
    scores = np.zeros((len(labels), labels.max() + 1))
    for fold in np.unique(fold_indices[fold_indices >= 0]):
        is_train = fold_indices != fold
        dual = solve_dual(kernel[np.ix_(is_train, is_train)], labels[is_train])
        scores[~is_train] = kernel[np.ix_(~is_train, is_train)] @ dual
    return scores
