"""Per-class durations, and the open-set gate that rejects windows unlike the training clips.

A softmax must select some class, and a learned background covers only the background in the
training data. So each class also requires prototype similarity and motion energy.
"""

from typing import NamedTuple, Self

import numpy as np

from mmvp.errors import CheckpointError

# Similarity is the class prototype's cosine plus `TEXT_WEIGHT` times the text embedding's cosine.
TEXT_WEIGHT = 2
# The threshold is this many standard deviations below the leave-one-out mean.
THRESHOLD_DEVIATIONS = 1.25
# Clips of one scene are near-duplicates, so the threshold is capped by the cosine, less a margin,
# that two clips of one action in different scenes typically have.
CROSS_SCENE_COSINE, CROSS_SCENE_MARGIN = 0.8, 0.065
SIMILARITY_TEMPERATURE = 0.03
# A class's motion energy threshold is `ENERGY_MARGIN` below its training minimum, and is capped.
ENERGY_MARGIN, MAX_ENERGY_THRESHOLD, ENERGY_TEMPERATURE = 1.0, 2.8, 0.2
DISABLED_THRESHOLD = -100.0


class Detector(NamedTuple):
    """The field names are stored in saved models."""

    seconds: np.ndarray  # (C,): the median clip duration.
    weight: np.ndarray  # (C, D)
    bias: np.ndarray  # (C,)
    least_activity: np.ndarray  # (C,): the motion energy threshold.

    @classmethod
    def fit(
        cls,
        frame_embeddings: np.ndarray,
        motion_energies: np.ndarray | None,
        durations: np.ndarray,
        labels: np.ndarray,
        text_embeddings: np.ndarray,
    ) -> Self:
        """Fit on N clips. `frame_embeddings` has shape (N, T, D), `text_embeddings` (C, D)."""
        embeddings = normalize_rows(frame_embeddings.mean(axis=1))
        texts = TEXT_WEIGHT * normalize_rows(text_embeddings)
        class_masks = [labels == label for label in range(len(texts))]
        weight, bias, leave_one_out_scores = texts.copy(), np.zeros(len(texts)), []
        for label, class_embeddings in enumerate(embeddings[mask] for mask in class_masks):
            weight[label] += normalize_rows(class_embeddings.sum(axis=0))
            text_scores = class_embeddings @ texts[label]
            bias[label] = -text_scores.mean()  # Text similarity has a per-class offset.
            if len(class_embeddings) > 1:
                cosines = (
                    normalize_rows(class_embeddings.sum(axis=0) - class_embeddings)
                    * class_embeddings
                ).sum(axis=1)
                leave_one_out_scores += list(cosines + text_scores + bias[label])

        prototype_norms = np.sqrt(
            CROSS_SCENE_COSINE + (1 - CROSS_SCENE_COSINE) / np.bincount(labels)
        )
        thresholds = CROSS_SCENE_COSINE / prototype_norms - CROSS_SCENE_MARGIN
        if scores := leave_one_out_scores:
            thresholds = thresholds.clip(
                max=np.mean(scores) - THRESHOLD_DEVIATIONS * np.std(scores)
            )
        energy_thresholds = [
            DISABLED_THRESHOLD
            if motion_energies is None
            else motion_energies[mask].min() - ENERGY_MARGIN
            for mask in class_masks
        ]
        return cls(
            np.array([np.median(durations[mask]) for mask in class_masks]),
            weight,
            bias - thresholds,
            np.minimum(energy_thresholds, MAX_ENERGY_THRESHOLD),
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], class_count: int, dim: int) -> Self:
        is_valid = arrays.keys() == set(cls._fields) and all(
            array.shape == ((class_count, dim) if name == 'weight' else (class_count,))
            and np.isfinite(array).all()
            for name, array in arrays.items()
        )
        if not is_valid:
            raise CheckpointError(f'the detector weights do not match {class_count} classes')
        return cls(**arrays)

    def compute_gate(self, frame_embeddings: np.ndarray, motion_energy: float | None) -> np.ndarray:
        """Map one window's embeddings (T, D) to a factor in [0, 1] for each class."""
        margins = self.weight @ normalize_rows(frame_embeddings.mean(axis=0)) + self.bias
        gate = _sigmoid(margins / SIMILARITY_TEMPERATURE)
        if motion_energy is None:
            return gate
        return gate * _sigmoid((motion_energy - self.least_activity) / ENERGY_TEMPERATURE)


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(values / 2)) / 2  # This form cannot overflow.
