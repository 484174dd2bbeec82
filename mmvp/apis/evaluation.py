"""Clip accuracy, and event metrics on the recordings of an annotation table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmvp.annotations.recordings import read_recordings
from mmvp.annotations.training_record import TrainingRecord
from mmvp.annotations.types import BACKGROUND, Clip, build_data_info, normalize_class_name
from mmvp.datasets.sources import Sources, list_sources, list_tables, read_sources
from mmvp.detection.decoding import Segment
from mmvp.detection.metrics import EventEvaluation, score_events
from mmvp.errors import InputError
from mmvp.inference.predictor import Predictor
from mmvp.progress import ProgressCallback
from mmvp.transforms.spec import NamedArrays


@dataclass(frozen=True)
class Evaluation:
    """Accuracies are percentages. `events` is None unless an annotation table was scanned."""

    top1: float
    top5: float
    clips: int
    events: EventEvaluation | None = None
    rejection_rate: float | None = None  # None without an open-set gate. `top1` ignores it.


@dataclass(frozen=True)
class EvaluationOutputs:
    """N test clips, labelled by the model's classes, with their features and scores (N, C)."""

    clips: Sequence[Clip]
    features: Sequence[NamedArrays]
    scores: np.ndarray
    events: EventEvaluation | None = None
    rejection_rate: float | None = None

    @property
    def evaluation(self) -> Evaluation:
        # Ties are broken as in MMAction2's `top_k_accuracy`.
        is_target = np.argsort(self.scores)[:, ::-1] == [[clip.label] for clip in self.clips]
        top1, top5 = (100 * float(is_target[:, :k].any(axis=1).mean()) for k in (1, 5))
        return Evaluation(top1, top5, len(self.clips), self.events, self.rejection_rate)


def compute_outputs(
    model: Predictor,
    training_record: TrainingRecord,
    sources: Sources,
    threshold: float | None = None,
    min_duration: float | None = None,
    progress: ProgressCallback | None = None,
) -> EvaluationOutputs:
    """Run `model` on every test clip and recording. Training data is refused or excluded."""
    tables = [] if model.detector is None else list_tables(list_sources(sources))
    if not tables and (threshold, min_duration) != (None, None):
        raise InputError('threshold and min_duration require an annotation table and a detector')
    clips = read_sources(sources, 'test').with_classes(model.classes).clips
    training_record.check_no_leakage(clips)
    features = model.pipeline.extract_all([build_data_info(clip) for clip in clips], progress)
    scores = np.stack([model.compute_scores(views) for views in features])
    rejection_rate = None
    if model.open_set_gate is not None:
        rejection_rate = 100 * sum(map(model.is_rejected, features)) / len(features)
    if not (recordings := read_recordings(tables)):
        return EvaluationOutputs(clips, features, scores, None, rejection_rate)

    actions = {normalize_class_name(name): name for name in model.classes}
    actions.pop(BACKGROUND, None)
    pairs, duration = [], 0.0
    for recording in recordings:
        targets = [
            Segment(row.start, row.end, actions[key], 1)
            for row in recording.rows
            if (key := normalize_class_name(row.label)) in actions
        ]
        timeline = recording.timeline
        start, end = training_record.find_interval(recording.path)
        segments = model.find_segments(recording.path, threshold, min_duration, progress)
        pairs.append((targets, [s for s in segments if not start < (s.start + s.end) / 2 < end]))
        duration += timeline.recorded_duration - timeline.measure_recorded_time(start, end)
    return EvaluationOutputs(
        clips,
        features,
        scores,
        score_events(pairs, list(actions.values()), duration),
        rejection_rate,
    )
