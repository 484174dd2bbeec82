"""The operations that every model offers, whichever backend runs it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmvp import PathLike
from mmvp.annotations.formats.folder import find_videos
from mmvp.annotations.types import BACKGROUND
from mmvp.detection.decoding import Segment
from mmvp.detection.detector import Detector
from mmvp.detection.open_set import OpenSetGate
from mmvp.detection.scanner import Scanner
from mmvp.detection.writers import collect_segments
from mmvp.errors import InputError, VideoError
from mmvp.features.extraction import FeaturePipeline
from mmvp.progress import ProgressCallback, track_progress
from mmvp.transforms.base import Results
from mmvp.transforms.spec import NamedArrays
from mmvp.video.array import ArrayReader

# A video file, a directory of frames, or uint8 RGB frames of shape (T, H, W, 3).
type Video = PathLike | np.ndarray | Sequence[np.ndarray]


@dataclass(frozen=True)
class Prediction:
    """`scores` holds every class's probability, highest first. `video` is None for an array.

    `label` is the first of them, or `_background` if the clip is unlike every class.
    """

    video: str | None
    label: str
    scores: dict[str, float]


class Predictor:
    def __init__(
        self,
        pipeline: FeaturePipeline,
        detector: Detector | None,
        open_set_gate: OpenSetGate | None = None,
    ) -> None:
        self.pipeline, self.detector, self.open_set_gate = pipeline, detector, open_set_gate
        self.classes = tuple(pipeline.backend.classes)

    def extract_features(
        self, videos: PathLike | Sequence[Video], progress: ProgressCallback | None = None
    ) -> list[NamedArrays]:
        """Return each clip's named features, whose first axis is the view.

        `frames`, of shape (V, T, D), holds CLIP's frame embeddings.
        """
        return self.pipeline.extract_all([build_source_info(v) for v in _as_list(videos)], progress)

    def predict(self, video: Video) -> Prediction:
        """Classify one clip."""
        (result,) = self._predict_sources([video], None)
        if isinstance(result, VideoError):
            raise result
        return result

    def predict_many(
        self, videos: PathLike | Sequence[Video], progress: ProgressCallback | None = None
    ) -> Iterator[Prediction | VideoError]:
        """Classify clips in order. A directory is searched for videos.

        An unreadable clip yields its error in place of a prediction.
        """
        sources: list[Video] = []
        for video in _as_list(videos):
            is_path = isinstance(video, str | os.PathLike)
            sources += (is_path and Path(video).is_dir() and find_videos(Path(video))) or [video]  # type: ignore[arg-type]
        return self._predict_sources(sources, progress)

    def scan(
        self,
        video: PathLike,
        threshold: float | None = None,
        min_duration: float | None = None,
        out: PathLike | None = None,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
    ) -> list[Segment]:
        """Detect the actions in a recording.

        `threshold` is a segment's minimum mean score, and `min_duration` its minimum length in
        seconds. `out` is a .csv, .vtt, .json, .jsonl or .txt file to write.
        """
        with collect_segments(out, overwrite) as segments:
            segments.extend(self.find_segments(video, threshold, min_duration, progress))
        return segments

    def find_segments(
        self,
        video: PathLike,
        threshold: float | None = None,
        min_duration: float | None = None,
        progress: ProgressCallback | None = None,
    ) -> Iterator[Segment]:
        """Like `scan`, but yield each segment while the recording is still being read."""
        if self.detector is None:
            raise InputError('this model has no detector weights: run `mmvp fit` to get them')
        scanner = Scanner(self.pipeline, self.detector, threshold, min_duration)
        return scanner.scan_file(video, progress)

    def compute_scores(self, features: NamedArrays) -> np.ndarray:
        """Return one clip's probabilities, of shape (C,), averaged over its views."""
        scores = self.pipeline.backend.classify(features).mean(axis=0)
        if not np.isfinite(scores).all():
            raise InputError('the model is damaged: its scores are not finite')
        return scores

    def is_rejected(self, features: NamedArrays) -> bool:
        """Return whether a clip is unlike every class. Always false without an open-set gate."""
        gate = self.open_set_gate
        return gate is not None and gate.compute_similarity(features) < gate.threshold

    def _predict_sources(
        self, videos: Sequence[Video], progress: ProgressCallback | None
    ) -> Iterator[Prediction | VideoError]:
        data_infos = [build_source_info(video) for video in videos]
        results = track_progress(
            self.pipeline.extract(data_infos), 'Encoding', len(videos), progress
        )
        for data_info, features in zip(data_infos, results, strict=True):
            if isinstance(features, VideoError):
                yield features
                continue
            scores = self.compute_scores(features)
            sorted_scores = {
                self.classes[n]: float(scores[n]) for n in np.argsort(-scores, stable=True)
            }
            label = BACKGROUND if self.is_rejected(features) else next(iter(sorted_scores))
            yield Prediction(data_info.get('filename'), label, sorted_scores)


def build_source_info(video: Video) -> Results:
    """Return the pipeline input for a path or an array."""
    if isinstance(video, str | os.PathLike):
        return {'filename': os.fspath(video), 'start_index': 0}
    return {'video_reader': ArrayReader(video), 'start_index': 0}


def _as_list(videos: PathLike | Iterable[Video]) -> list[Video]:
    return [videos] if isinstance(videos, str | os.PathLike) else list(videos)
