"""Open-set rejection of clips by their similarity to the class prototypes."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from mmvp.detection.detector import normalize_rows
from mmvp.errors import CheckpointError

# The target false rejection rate on known classes.
KNOWN_QUANTILE = 0.05
# The cosine that X-CLIP embeddings of one action in different scenes rarely fall below. It caps the
# threshold, because clips of one scene are near-duplicates and would give a far higher one.
MAX_THRESHOLD = 0.55


class OpenSetGate(NamedTuple):
    feature_name: str
    prototypes: np.ndarray  # (C, D) unit vectors
    threshold: float

    @classmethod
    def fit(cls, feature_name: str, embeddings: np.ndarray, labels: np.ndarray) -> Self:
        """Set the threshold by leave-one-out cross-validation on `embeddings` (N, D)."""
        embeddings, counts = normalize_rows(embeddings), np.bincount(labels)
        sums = np.eye(len(counts))[labels].T @ embeddings
        similarities = embeddings @ normalize_rows(sums).T
        held_out = (normalize_rows(sums[labels] - embeddings) * embeddings).sum(axis=1)
        similarities[np.arange(len(labels)), labels] = held_out
        # A class's only clip has no held-out prototype, so its score is that of an unknown clip.
        threshold = min(np.quantile(similarities.max(axis=1), KNOWN_QUANTILE), MAX_THRESHOLD)
        return cls(feature_name, normalize_rows(sums), float(threshold))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], class_count: int) -> Self:
        """The inverse of `to_arrays`."""
        names = sorted(arrays.keys() - {'threshold'})
        is_valid = len(names) == 1 and 'threshold' in arrays and arrays['threshold'].size == 1
        if not is_valid or arrays[names[0]].shape[:-1] != (class_count,):
            raise CheckpointError(f'the open-set weights do not match {class_count} classes')
        return cls(names[0], arrays[names[0]], arrays['threshold'].item())

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {self.feature_name: self.prototypes, 'threshold': np.array([self.threshold])}

    def compute_similarity(self, features: Mapping[str, np.ndarray]) -> float:
        """Return one clip's highest cosine with a prototype, after averaging its views."""
        return float((self.prototypes @ normalize_rows(features[self.feature_name].mean(0))).max())
