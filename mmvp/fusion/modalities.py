"""One linear classifier per modality, and its out-of-fold logits."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mmvp.fusion.calibration import compute_background_bias
from mmvp.fusion.lda import estimate_appearance_covariance, estimate_motion_covariance, fit_lda
from mmvp.fusion.scenes import count_groups_per_class
from mmvp.motion.descriptor import DIRECTION_COLUMNS, MOTION_DIM, MOVEMENT_COLUMNS

APPEARANCE_COLUMNS = slice(MOTION_DIM, None)
# The number of samples per class at which a learned modality's reliability weight is 0.5.
HALF_RELIABILITY_COUNT = 4


class Modality(IntEnum):
    TEXT = 0
    APPEARANCE = 1
    MOVEMENT = 2
    DIRECTION = 3


class TrainingSet(NamedTuple):
    features: np.ndarray  # (N, MOTION_DIM + D): motion descriptor, then unit appearance embedding
    labels: np.ndarray  # (N,), with every class present
    scene_ids: np.ndarray  # (N,)


class Classifier(NamedTuple):
    weight: np.ndarray  # (..., C, feature dimension)
    bias: np.ndarray  # (..., C)


def fit_modality_classifiers(samples: TrainingSet, text: Classifier) -> Classifier:
    """Stack `text` and one LDA per learned modality along a leading modality axis."""
    shape = len(Modality), len(text.weight)
    weights, biases = np.zeros((*shape, samples.features.shape[1])), np.zeros(shape)
    weights[Modality.TEXT, :, APPEARANCE_COLUMNS], biases[Modality.TEXT] = text
    scene_counts = count_groups_per_class(samples.scene_ids, samples.labels)
    clip_counts = np.bincount(samples.labels)
    # Clips of one scene are independent samples only for direction, which a scene cannot bias.
    for modality, columns, estimator, counts in (
        (Modality.APPEARANCE, APPEARANCE_COLUMNS, estimate_appearance_covariance, scene_counts),
        (Modality.MOVEMENT, MOVEMENT_COLUMNS, estimate_motion_covariance, scene_counts),
        (Modality.DIRECTION, DIRECTION_COLUMNS, estimate_motion_covariance, clip_counts),
    ):
        reliability = 1 / (1 + HALF_RELIABILITY_COUNT * (1 / counts).mean())
        weight, bias = fit_lda(samples.features[:, columns], samples.labels, estimator)
        weights[modality, :, columns], biases[modality] = reliability * weight, reliability * bias
    return Classifier(weights, biases)


def build_text_classifier(
    samples: TrainingSet, text_embeddings: np.ndarray, background_label: int | None
) -> Classifier:
    """Return the zero-shot classifier, with a fitted bias for the promptless background class."""
    logits = samples.features[:, APPEARANCE_COLUMNS] @ text_embeddings.T
    bias = compute_background_bias(logits, samples.labels, background_label)
    return Classifier(text_embeddings, bias)


def compute_out_of_fold_logits(
    samples: TrainingSet, text: Classifier, fold_indices: np.ndarray
) -> np.ndarray:
    """Return (modalities, N, C) logits. A sample with fold index -1 gets only text logits."""
    logits = np.zeros((len(Modality), len(fold_indices), len(text.weight)))
    logits[Modality.TEXT] = samples.features[:, APPEARANCE_COLUMNS] @ text.weight.T + text.bias
    for fold in np.unique(fold_indices[fold_indices >= 0]):
        fold_mask = fold_indices == fold
        training_split = TrainingSet._make(field[~fold_mask] for field in samples)
        weight, bias = fit_modality_classifiers(training_split, text)
        logits[:, fold_mask] = (
            samples.features[fold_mask] @ weight.transpose(0, 2, 1) + bias[:, None]
        )
    return logits
