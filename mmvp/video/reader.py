"""Random access to the frames of a video file or an image directory."""

import math
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmvp.video.demuxer import Demuxer
from mmvp.video.errors import wrap_video_errors
from mmvp.video.frames import downscale_frame
from mmvp.video.images import ImageSequence
from mmvp.video.random_access import RandomAccessDecoder
from mmvp.video.timeline import Timeline, resolve_span, select_span


def read_timeline(path: str | os.PathLike[str]) -> Timeline:
    """Return the timeline of a whole video. Damaged intervals are listed instead of raising."""
    with wrap_video_errors(path), ExitStack() as stack:
        timeline = _open_decoder(Path(path), 0, math.inf, stack).timeline
        select_span(timeline.timestamps, 0, math.inf)  # Raises if there is no frame.
        return timeline


class VideoReader:
    """Exact frames, by index, of a local video file or a directory of frame images.

    Index 0 is the first frame with `start <= timestamp < end`, in seconds. `timestamps` are in
    seconds from the start of the video. `fps` is the whole video's average rate, excluding
    timestamp gaps. A reader is not thread-safe and must not cross a fork.
    """

    def __init__(
        self, path: str | os.PathLike[str], start: float | None = None, end: float | None = None
    ) -> None:
        self.path = Path(path)
        with wrap_video_errors(self.path), ExitStack() as stack:
            self._decoder: Any = _open_decoder(self.path, *resolve_span(start, end), stack)
            timeline: Timeline = self._decoder.timeline
            self._span = select_span(timeline.timestamps, start, end, timeline.damaged_intervals)
            self._resources = stack.pop_all()
        self.timestamps, self.fps = timeline.timestamps[self._span], timeline.fps

    def __len__(self) -> int:
        return len(self.timestamps)

    def read(
        self, indices: Sequence[int] | NDArray[np.integer], short_side: int | None = None
    ) -> NDArray[np.uint8]:
        """Return uint8 T x H x W x RGB. `indices` may repeat and be in any order.

        Frames whose shorter side exceeds `short_side` are downscaled one by one, to bound memory.
        """
        frame_indices = self._check_indices(indices) + self._span.start
        if not frame_indices.size:
            return self.read([0], short_side)[:0]
        unique_indices = np.unique(frame_indices).tolist()
        with wrap_video_errors(self.path):
            rgb_frames = map(
                self._decoder.convert_frame, self._decoder.decode_frames(unique_indices)
            )
            frames = (downscale_frame(frame, short_side) for frame in rgb_frames)
            first_frame = next(frames)
            clip = np.empty((len(frame_indices), *first_frame.shape), np.uint8)
            for index, frame in zip(unique_indices, chain([first_frame], frames), strict=True):
                clip[frame_indices == index] = frame
        return clip

    def verify(self) -> None:
        """Raise `VideoError` unless every frame decodes, and three frames convert after a seek."""
        for index in (len(self) - 1, len(self) // 2, 0):
            self.read([index])
        with wrap_video_errors(self.path):
            for frame in self._decoder.decode_frames(range(self._span.start, self._span.stop)):
                if isinstance(self._decoder, ImageSequence):  # Images are read on conversion.
                    self._decoder.convert_frame(frame)

    def close(self) -> None:
        self._decoder = None
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_indices(self, indices: Sequence[int] | NDArray[np.integer]) -> NDArray[np.int64]:
        if self._decoder is None:
            raise ValueError(f'{self.path}: the reader is closed')
        array = np.asarray(indices)
        if array.ndim != 1 or (array.size and not np.issubdtype(array.dtype, np.integer)):
            description = f'{array.dtype} {array.shape}'
            raise TypeError(f'indices must be a flat list of integers, not {description}')
        invalid_indices = array[(array < 0) | (array >= len(self))]
        if invalid_indices.size:
            raise IndexError(
                f'{self.path}: no frame {invalid_indices[0]} among its {len(self)} frames'
            )
        return array.astype(np.int64)


def _open_decoder(
    path: Path, start: float, end: float, stack: ExitStack
) -> ImageSequence | RandomAccessDecoder:
    if path.is_dir():
        return ImageSequence(path)
    return RandomAccessDecoder(stack.enter_context(closing(Demuxer(path))), start, end)
