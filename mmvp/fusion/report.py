"""Cross-validation results of a fit, and the accuracy estimate derived from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

# Beyond these limits, the estimate depends more on the sampled scenes than on the model.
MAX_SINGLE_SCENE_FRACTION, MIN_SCENE_COUNT, MAX_ACCURACY_GAP = 0.25, 20, 30
Z_SCORE = 1.96


@dataclass(frozen=True)
class FitReport:
    fusion_weights: dict[str, float]  # By modality. The arrays are (C,).
    clip_counts: np.ndarray
    scene_counts: np.ndarray
    scenes_are_time_blocks: bool
    unseen_scene_accuracies: np.ndarray  # In percent, with a clip's whole scene held out
    seen_scene_accuracies: np.ndarray  # In percent, with only the clip held out

    def _compute_mean_accuracies(self) -> tuple[float, float]:
        unseen, seen = self.unseen_scene_accuracies, self.seen_scene_accuracies
        mask = self.scene_counts > 1
        return float(unseen[mask].mean()), float(seen[mask].mean())

    @property
    def no_estimate_reason(self) -> str | None:
        counts = self.scene_counts
        if self.scenes_are_time_blocks:
            has_too_few_clips = (
                self.clip_counts.sum() < MIN_SCENE_COUNT or self.clip_counts.min() < 2
            )
            return (
                f'{MIN_SCENE_COUNT} clips are required, and 2 per class'
                if has_too_few_clips
                else None
            )
        if (counts == 1).mean() > MAX_SINGLE_SCENE_FRACTION:
            return 'too many classes have only one scene'
        if counts.sum() < (min_count := max(MIN_SCENE_COUNT, 2 * len(counts) + 1)):
            return f'the classes have {counts.sum()} scenes in total, but {min_count} are required'
        unseen, seen = self._compute_mean_accuracies()
        if seen - unseen > MAX_ACCURACY_GAP:
            return f'top-1 is {seen:.0f}% on training scenes but {unseen:.0f}% on held-out scenes'
        return None

    @property
    def expected_top1(self) -> float | None:
        if self.no_estimate_reason:
            return None
        unseen, seen = self._compute_mean_accuracies()
        # Holding out a scene also shrinks the training set, so `unseen` alone is pessimistic.
        return unseen if self.scenes_are_time_blocks else (unseen + seen) / 2

    @property
    def expected_top1_interval(self) -> list[float] | None:
        """The 95% Wilson interval. Clips of one scene are correlated, so it counts scenes."""
        if self.expected_top1 is None:
            return None
        accuracy, ratio = self.expected_top1 / 100, Z_SCORE**2 / self.scene_counts.sum()
        radius = np.sqrt(ratio * accuracy * (1 - accuracy) + ratio**2 / 4)
        return [float(100 * (accuracy + ratio / 2 + r) / (1 + ratio)) for r in (-radius, radius)]

    def get_single_scene_classes(self, classes: Sequence[str]) -> list[str]:
        return list(compress(classes, (self.scene_counts == 1) | self.scenes_are_time_blocks))

    def describe(self, classes: Sequence[str]) -> str:
        scope = 'at other times in this scene' if self.scenes_are_time_blocks else 'on new scenes'
        if (interval := self.expected_top1_interval) is None:
            lines = [f'Cannot estimate top-1 {scope}: {self.no_estimate_reason}.']
        else:
            lines = [
                f'Expected top-1 {scope}: about {self.expected_top1:.0f}% '
                f'(95% interval: {interval[0]:.0f}% to {interval[1]:.0f}%).'
            ]
        if self.scenes_are_time_blocks:
            lines.append('All clips show one scene, so the accuracy on other scenes is unknown.')
        elif names := self.get_single_scene_classes(classes):
            lines.append(f'Add clips from a second scene to these classes: {", ".join(names)}')
        return '\n'.join(lines)

    def to_json(self, classes: Sequence[str]) -> dict[str, Any]:
        counts = self.scene_counts.clip(max=1) if self.scenes_are_time_blocks else self.scene_counts
        return {
            'summary': self.describe(classes),
            'expected_top1': self.expected_top1,
            'expected_top1_interval': self.expected_top1_interval,
            'one_place_classes': self.get_single_scene_classes(classes),
            'scenes': dict(zip(classes, counts.tolist(), strict=True)),
            'held_out_top1': {
                name: float(self.unseen_scene_accuracies[label])
                for label, name in enumerate(classes)
                if self.clip_counts[label] > 1
            },
            'cue_weights': self.fusion_weights,
        }
