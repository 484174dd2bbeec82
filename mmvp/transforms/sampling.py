"""Transforms that select frame indices."""

import numpy as np

from mmvp.errors import InputError
from mmvp.transforms.base import FixedTransform, Results, Transform


class SampleWindow(Transform):
    """Samples `clip_len` evenly spaced frames from a `window` of frames.

    The window's offset is random, or centred in `test_mode`, where `num_clips` windows are evenly
    spaced. A shorter video gets a smaller stride, where `SampleFrames` would loop it.
    """

    def __init__(
        self, clip_len: int = 8, window: int = 32, num_clips: int = 1, test_mode: bool = False
    ) -> None:
        if min(clip_len, window, num_clips) < 1:
            raise InputError('clip_len, window and num_clips must be at least 1')
        self.clip_len, self.window = clip_len, max(window, clip_len)
        self.num_clips, self.test_mode = num_clips, test_mode

    def transform(self, results: Results) -> Results:
        frame_count = results['total_frames']
        offsets = np.arange(self.clip_len) * min(self.window, frame_count) // self.clip_len
        max_start = frame_count - 1 - offsets[-1]
        if self.test_mode:
            starts = compute_even_offsets(max_start, self.num_clips)
        else:
            starts = np.sort(np.random.randint(max_start + 1, size=self.num_clips))
        indices = (starts[:, None] + offsets).ravel() + results['start_index']
        results.update(frame_inds=indices, clip_len=self.clip_len, num_clips=self.num_clips)
        return results


class SampleWholeClip(FixedTransform):
    """Samples the centre frame of each of `clip_len` equal segments; `num_clips` views interleave.

    Up to `motion_frames` more indices follow for `MeasureMotion`, so that one pass decodes both.
    """

    def __init__(self, clip_len: int = 8, num_clips: int = 1, motion_frames: int = 0) -> None:
        self.clip_len, self.num_clips, self.motion_frames = clip_len, num_clips, motion_frames

    def transform(self, results: Results) -> Results:
        frame_count = results['total_frames']
        phases = (np.arange(self.num_clips)[:, None] + 0.5) / self.num_clips
        view_indices = (np.arange(self.clip_len) + phases) * frame_count / self.clip_len
        motion_count = min(max(frame_count, 2), self.motion_frames)
        motion_indices = np.linspace(0, frame_count - 1, motion_count).round()
        indices = np.append(view_indices, motion_indices).astype(int) + results['start_index']
        results.update(frame_inds=indices, clip_len=self.clip_len, num_clips=self.num_clips)
        return results


def compute_even_offsets(max_offset: int, count: int) -> np.ndarray:
    """Return `count` offsets from 0 to `max_offset`, or the centre offset if `count` is 1."""
    if count == 1:
        return np.array([max_offset // 2])
    return np.arange(count) * max_offset // (count - 1)
