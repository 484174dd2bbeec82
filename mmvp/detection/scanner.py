"""Detection in one pass over a recording, in constant memory."""

import logging
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

import numpy as np

from mmvp import PathLike
from mmvp.annotations.formats.folder import find_videos
from mmvp.annotations.types import find_background
from mmvp.detection.decoding import Segment, TimeStep, decode_segments
from mmvp.detection.detector import Detector
from mmvp.detection.streaming import extract_window_features
from mmvp.detection.windows import Window, WindowLayout, select_scale_levels
from mmvp.detection.writers import format_timestamp
from mmvp.errors import InputError
from mmvp.features.extraction import FeaturePipeline
from mmvp.progress import ProgressCallback
from mmvp.transforms.spec import NamedArrays
from mmvp.video import VideoStream

DEFAULT_THRESHOLD = 0.5
# To localise boundaries, a class's score includes the finest scale level at most this far below.
MAX_LEVEL_DISTANCE = 2

logger = logging.getLogger(__name__)


class Scanner:
    """Scores sliding windows with `pipeline`'s backend, gates them, and decodes segments."""

    def __init__(
        self,
        pipeline: FeaturePipeline,
        detector: Detector,
        threshold: float | None = None,
        min_duration: float | None = None,
    ) -> None:
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        if not 0 < self._threshold <= 1:
            raise InputError(f'threshold must be above 0 and at most 1, not {threshold}')
        if not 0 <= (min_duration or 0) < math.inf:
            raise InputError(f'min_duration must be at least 0 s, not {min_duration}')
        if not pipeline.spec.accepts_frame_source:
            raise InputError('scanning requires a pipeline with VideoReaderDecode')
        self._pipeline, self._detector, self._min_duration = pipeline, detector, min_duration
        classes, spec = pipeline.backend.classes, pipeline.spec
        self._labels = [n for n in range(len(classes)) if n != find_background(classes)]
        duration, self._levels = select_scale_levels(detector.seconds[self._labels])
        self.layout = WindowLayout(
            duration=duration,
            levels=np.unique(self._levels).tolist(),
            block_count=spec.clip_len,
            flow_steps=math.ceil(max(spec.motion_frames - 1, 0) / spec.clip_len),
            stride=1 if pipeline.backend.is_framewise else max(spec.clip_len // 2, 1),
        )

    def scan_file(self, video: PathLike, progress: ProgressCallback | None) -> Iterator[Segment]:
        """Yield the segments of `video`. No segment spans a timestamp gap or a damaged interval."""
        if Path(video).is_dir() and find_videos(Path(video)):
            raise InputError(f'{video} is not a directory of frames: scan one video at a time')
        with VideoStream(video) as stream:
            ticks = stream.sample_ticks(self.layout.tick_interval, self._pipeline.spec.short_side)
            # The difference between the tick index and the position changes at each gap.
            for _, run in groupby(enumerate(ticks), lambda item: item[1][0] - item[0]):
                with closing(self._score_run((tick for _, tick in run), stream, progress)) as steps:
                    yield from decode_segments(
                        steps,
                        [self._pipeline.backend.classes[label] for label in self._labels],
                        self.layout.duration * 2.0**self._levels,
                        self._threshold,
                        self._min_duration,
                    )
            for interval in stream.damaged_intervals:
                times = map(format_timestamp, interval)
                logger.warning('%s: skipped damaged video from %s to %s', video, *times)

    def _score_run(
        self,
        ticks: Iterable[tuple[int, float, np.ndarray]],
        stream: VideoStream,
        progress: ProgressCallback | None,
    ) -> Generator[TimeStep, None, None]:
        """Score one run of consecutive ticks."""
        run_start, run_end = math.inf, 0.0

        def read_frames() -> Iterator[np.ndarray]:
            nonlocal run_start, run_end
            for index, _, frame in ticks:
                run_start = min(run_start, index * self.layout.tick_interval)
                run_end = (index + 1) * self.layout.tick_interval
                yield frame

        previous_end = 0.0
        with closing(
            extract_window_features(read_frames(), self.layout, self._pipeline)
        ) as windows:
            scored_windows = (
                (window, self._score_window(features)) for window, features in windows
            )
            for end_time, scores in _fuse_levels(scored_windows, self._levels):
                end = min(run_start + end_time, run_end)
                if end_time == math.inf:  # The last tick may extend past the last frame.
                    gap_starts = [start for start, _ in (*stream.gaps, *stream.damaged_intervals)]
                    last_tick = run_end - self.layout.tick_interval
                    end = min([end, *(t for t in (*gap_starts, stream.end) if t > last_tick)])
                yield TimeStep(max(previous_end, run_start), end, scores)
                previous_end = end
                if progress is not None:
                    progress('Scanning', end, stream.duration)

    def _score_window(self, features: NamedArrays) -> np.ndarray:
        energy = features['activity'].item() if 'activity' in features else None
        gate = self._detector.compute_gate(features['frames'][0], energy)
        return (self._pipeline.backend.classify(features)[0] * gate)[self._labels]


def _fuse_levels(
    scored_windows: Iterable[tuple[Window, np.ndarray]], levels: np.ndarray
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield (end_time, scores), averaged over each class's scale level and a finer level."""
    finer_levels = [levels[levels >= level - MAX_LEVEL_DISTANCE].min() for level in levels]
    queues: dict[int, deque[tuple[float, np.ndarray]]] = {k: deque() for k in levels.tolist()}
    for window, scores in scored_windows:
        weights = (levels == window.level) / 2 + np.equal(finer_levels, window.level) / 2
        queues[window.level].append((window.end_time, weights * scores))
        while all(queues.values()):
            end_time = min(queue[0][0] for queue in queues.values())
            yield end_time, np.sum([queue[0][1] for queue in queues.values()], axis=0)
            for queue in queues.values():
                if queue[0][0] == end_time:
                    queue.popleft()
