"""Single-pass sampling of a video of any length at a fixed interval."""

import math
import os
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmvp.errors import InputError
from mmvp.video.demuxer import Demuxer
from mmvp.video.errors import UnreadableError, wrap_video_errors
from mmvp.video.frames import downscale_frame
from mmvp.video.images import ImageSequence
from mmvp.video.sequential import SequentialDecoder
from mmvp.video.timeline import MIN_GAP_SECONDS

_TOLERANCE_SECONDS = 1e-6  # The tick at 3 * 0.1 must select the frame at 0.3.


class VideoStream:
    """Reads a local video file or a directory of frame images sequentially, in constant memory.

    `duration` is the header's value in seconds or None, and is only an estimate. `end` (the end
    time of the last frame), `gaps` and `damaged_intervals` are final once sampling has finished.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with wrap_video_errors(self.path):
            self._demuxer = demuxer = None if self.path.is_dir() else Demuxer(self.path)
            self._decoder = SequentialDecoder(demuxer) if demuxer else ImageSequence(self.path)
        self.fps, self.duration = self._decoder.fps, self._decoder.duration
        self.gaps, self.damaged_intervals = self._decoder.gaps, self._decoder.damaged_intervals
        self._is_consumed = self._is_closed = False

    @property
    def end(self) -> float:
        return self._decoder.end

    def sample(
        self, interval: float, short_side: int | None = None
    ) -> Iterator[tuple[float, NDArray[np.uint8]]]:
        """Yield the (timestamp, frame) part of each item of `sample_ticks`."""
        return ((time, frame) for _, time, frame in self.sample_ticks(interval, short_side))

    def sample_ticks(
        self, interval: float, short_side: int | None = None
    ) -> Iterator[tuple[int, float, NDArray[np.uint8]]]:
        """Yield (k, timestamp, uint8 H x W x RGB) of the frame displayed at k * `interval` seconds.

        Ticks in a timestamp gap or a damaged interval are skipped. A frame that is displayed for
        several ticks is the same array each time. `short_side` is as in `VideoReader.read`.
        """
        if not 0 < interval < math.inf:
            raise InputError(f'the interval must be a positive number of seconds, not {interval}')
        if self._is_consumed:
            raise ValueError(f'{self.path}: a stream can be read only once')
        self._is_consumed = True
        return self._generate_samples(interval, short_side)

    def close(self) -> None:
        self._is_closed = True
        if self._demuxer:
            self._demuxer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _generate_samples(
        self, interval: float, short_side: int | None
    ) -> Iterator[tuple[int, float, NDArray[np.uint8]]]:
        def count_ticks_before(time: float) -> int:
            return max(math.ceil((time - _TOLERANCE_SECONDS) / interval), 0)

        def contains_tick(start: float, end: float) -> bool:
            return end == math.inf or count_ticks_before(start) < count_ticks_before(end)

        has_frame = False
        with wrap_video_errors(self.path):
            self._check_open()
            frames: Iterator[Any] = chain(self._decoder.iter_frames(contains_tick), [None])
            for (time, frame), successor in pairwise(frames):
                end = successor[0] if successor else self.end
                for intervals in (self.gaps, self.damaged_intervals):
                    index = bisect_right(intervals, time, key=itemgetter(1))
                    end = min(end, intervals[index][0]) if index < len(intervals) else end
                if end < time:  # The frame is inside a damaged interval.
                    continue
                # The first frame also covers the time before it, where the audio starts earlier.
                follows_damage = index > 0
                start = time if has_frame or follows_damage or time > MIN_GAP_SECONDS else 0
                has_frame = True
                if ticks := range(count_ticks_before(start), count_ticks_before(end)):
                    rgb = downscale_frame(self._decoder.convert_frame(frame), short_side)
                    rgb = np.ascontiguousarray(rgb)
                    for tick in ticks:
                        yield tick, time, rgb
                        self._check_open()
            if not has_frame:
                raise UnreadableError('no frame can be decoded')

    def _check_open(self) -> None:
        if self._is_closed:
            raise ValueError(f'{self.path}: the stream is closed')
