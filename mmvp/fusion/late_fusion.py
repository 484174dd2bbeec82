"""Late fusion: maximum a posteriori (MAP) modality weights from out-of-fold logits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmvp.fusion import modalities
from mmvp.fusion.calibration import estimate_map_weights
from mmvp.fusion.modalities import APPEARANCE_COLUMNS, Classifier, Modality, TrainingSet
from mmvp.fusion.report import FitReport
from mmvp.fusion.scenes import (
    Origins,
    Scenes,
    assign_folds,
    count_groups_per_class,
    find_scenes,
    resolve_origins,
)

MODALITY_NAMES = tuple(modality.name.lower() for modality in Modality)
PRIOR_WEIGHTS = np.array([1, 1.5, 0.5, 0.15])


class FusionWeights(NamedTuple):
    text_weight: float  # Multiplies the zero-shot logits
    weight: np.ndarray  # (C, MOTION_DIM + D)
    bias: np.ndarray  # (C,)
    smoothing_weight: float  # The probability mass reserved for an unseen kind of scene


def fit_late_fusion(
    features: np.ndarray,
    backgrounds: np.ndarray,
    labels: np.ndarray,
    text_embeddings: np.ndarray,
    origins: Origins | None = None,
    modality_names: Sequence[str] = MODALITY_NAMES,
) -> tuple[FusionWeights, FitReport]:
    """Fit the fused classifier in closed form. Modalities outside `modality_names` get weight 0.

    `features` is (N, MOTION_DIM + D): the motion descriptor, then the unit appearance embedding.
    `backgrounds` is (N, B), `labels` (N,) and `text_embeddings` (C, D), times the logit scale.
    """
    origins = resolve_origins(origins, labels, len(text_embeddings))
    scenes = find_scenes(features[:, APPEARANCE_COLUMNS], backgrounds, labels, origins)
    samples = TrainingSet(features, labels, scenes.scene_ids)
    text_classifier = modalities.build_text_classifier(
        samples, text_embeddings, origins.background_label
    )
    report = _cross_validate(
        samples, scenes, text_classifier, np.isin(MODALITY_NAMES, modality_names)
    )
    classifiers, weights = (
        modalities.fit_modality_classifiers(samples, text_classifier),
        np.array(list(report.fusion_weights.values())),
    )
    learned_modalities = slice(Modality.TEXT + 1, None)
    return FusionWeights(
        text_weight=float(weights[Modality.TEXT]),
        weight=np.tensordot(weights[learned_modalities], classifiers.weight[learned_modalities], 1),
        bias=weights @ classifiers.bias,
        smoothing_weight=float(1 / (report.scene_counts.sum() + 2)),  # Laplace's rule of succession
    ), report


def _cross_validate(
    samples: TrainingSet, scenes: Scenes, text: Classifier, is_enabled: np.ndarray
) -> FitReport:
    labels, clip_indices = samples.labels, np.arange(len(samples.labels))
    clip_counts = np.bincount(labels)
    scene_counts = count_groups_per_class(samples.scene_ids, labels)
    is_single_scene = scene_counts[labels] == 1
    seen_logits, unseen_logits = (
        modalities.compute_out_of_fold_logits(samples, text, folds) * is_enabled[:, None, None]
        for folds in (assign_folds(clip_indices, labels), scenes.fold_indices)
    )
    # With no scene to hold out, appearance may only rank the classes that share the background.
    for index in clip_indices[is_single_scene]:
        appearance, mask = (
            unseen_logits[Modality.APPEARANCE, index],
            scenes.shares_background[index],
        )
        appearance[~mask] = appearance[mask].mean()

    # Holding out one of few scenes underestimates motion, and holding out a clip overestimates it.
    logits, motion_modalities = unseen_logits.copy(), [Modality.MOVEMENT, Modality.DIRECTION]
    logits[motion_modalities] = (
        unseen_logits[motion_modalities] + seen_logits[motion_modalities]
    ) / 2
    weights = estimate_map_weights(logits, labels, PRIOR_WEIGHTS) * is_enabled
    # Accuracy within a class's only scene must not raise the confidence above the prior's.
    movement_ratio = weights[Modality.MOVEMENT] / PRIOR_WEIGHTS[Modality.MOVEMENT]
    weights /= max(1, movement_ratio) ** is_single_scene.mean()
    # Scene and class are then confounded, except for direction, so discount the other modalities.
    direction_accuracy = _compute_adjusted_accuracy(seen_logits[Modality.DIRECTION], labels)
    weights[: Modality.DIRECTION] *= 1 - is_single_scene.mean() * direction_accuracy
    # One-shot motion classifiers cannot be validated, so discount them by the text's accuracy.
    text_accuracy = _compute_adjusted_accuracy(seen_logits[Modality.TEXT], labels)
    weights[motion_modalities] *= 1 - (clip_counts[labels] == 1).mean() * text_accuracy

    predictions = (
        np.tensordot(weights, split, 1).argmax(axis=1) for split in (unseen_logits, seen_logits)
    )
    accuracies = (100 * np.bincount(labels, row == labels) / clip_counts for row in predictions)
    return FitReport(
        dict(zip(MODALITY_NAMES, weights.tolist(), strict=True)),
        clip_counts,
        scene_counts,
        scenes.are_time_blocks,
        *accuracies,
    )


def _compute_adjusted_accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
    """Rescale accuracy so that chance is 0. An all-zero row of `logits` counts as incorrect."""
    accuracy = ((logits.argmax(axis=1) == labels) & logits.any(axis=1)).mean()
    return max(0, (accuracy * logits.shape[1] - 1) / (logits.shape[1] - 1))
