"""A record of a model's training data, which prevents evaluation on that data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from mmvp.annotations.fingerprint import compute_content_digest, compute_video_digest
from mmvp.annotations.types import Clip, format_truncated_list
from mmvp.errors import InputError, VideoError


@dataclass(frozen=True)
class TrainingRecord:
    """Digests of whole clips, and of recordings with the interval that covers their spans.

    Each video is stored under its content digest and its video digest. Older models have only
    content digests.
    """

    clips: frozenset[str] = frozenset()
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def from_clips(cls, clips: Iterable[Clip]) -> Self:
        clip_digests: set[str] = set()
        intervals: dict[str, tuple[float, float]] = {}
        for clip in clips:
            for digest in _compute_digests(clip.path):
                if clip.start is None or clip.end is None:
                    clip_digests.add(digest)
                else:
                    start, end = intervals.get(digest, (clip.start, clip.end))
                    intervals[digest] = min(start, clip.start), max(end, clip.end)
        return cls(frozenset(clip_digests), intervals)

    def find_interval(self, path: Path) -> tuple[float, float]:
        """Return the recording's training interval in seconds, or (0, 0) if it has none."""
        return next(filter(None, map(self.intervals.get, _compute_digests(path))), (0, 0))

    def check_no_leakage(self, clips: Sequence[Clip]) -> None:
        if leaked_names := [clip.name for clip in clips if self._overlaps_training_data(clip)]:
            raise InputError(
                f'data leakage: the model was fitted on {len(leaked_names)} of these clips, or on '
                f'their interval of the recording: {format_truncated_list(leaked_names)}'
            )

    def _overlaps_training_data(self, clip: Clip) -> bool:
        if not (self.clips or self.intervals):
            return False
        try:
            start, end = self.find_interval(clip.path)
        except VideoError:
            return False  # Feature extraction reports all unreadable clips.
        has_overlap = (clip.start or 0) < end and (clip.end is None or start < clip.end)
        return has_overlap or not self.clips.isdisjoint(_compute_digests(clip.path))


def _compute_digests(path: Path) -> tuple[str, str]:
    return compute_video_digest(path), compute_content_digest(path)
