"""The self-contained HTML evaluation report. Its text and layout are in `templates`."""

import base64
import math
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import jinja2
import numpy as np
import torch
from markupsafe import Markup
from PIL import Image

from mmvp import __version__
from mmvp.annotations.types import Clip
from mmvp.benchmarking.domain_shift import measure_reference_distances, measure_shift
from mmvp.detection.metrics import COLUMN_NAMES, MIN_TEMPORAL_IOU, EventEvaluation
from mmvp.transforms.exposure import correct_exposure
from mmvp.visualization import text
from mmvp.visualization.intervals import estimate_accuracy, estimate_gain
from mmvp.visualization.tracing import SampledFrames, resize_to_fit, sample_indices

MAX_EXAMPLES, MAX_FRAMES, THUMBNAIL_SIZE = 12, 8, 200
MIN_MEAN_INTENSITY = 60  # Darker thumbnails get exposure correction.


class ZeroShotBaseline(NamedTuple):
    """Zero-shot CLIP on the A classes other than the background, and their M clips."""

    labels: np.ndarray  # (A,)
    clip_indices: np.ndarray  # (M,)
    frame_embeddings: torch.Tensor  # (M, views, T, D)
    text_embeddings: torch.Tensor  # (A, D)
    predictions: np.ndarray  # (M,)
    equals_model: bool  # Whether the evaluated model is itself zero-shot


class ReportData(NamedTuple):
    description: str
    classes: Sequence[str]
    clips: Sequence[Clip]
    scores: np.ndarray  # (N, C)
    zero_shot: ZeroShotBaseline | None  # None if every clip is background
    events: EventEvaluation | None = None


def render_report(data: ReportData, load_frames: Callable[[Clip], SampledFrames]) -> str:
    """Return the HTML. `load_frames` is called for the most confident misclassifications."""
    targets = np.array([clip.label for clip in data.clips])
    ranking = np.argsort(data.scores, axis=1)[:, ::-1]  # Breaks ties as MMAction2's accuracy does.
    is_correct = ranking[:, 0] == targets
    confusion = np.zeros((len(data.classes),) * 2, int)
    np.add.at(confusion, (targets, ranking[:, 0]), 1)
    errors = np.flatnonzero(~is_correct)
    errors = errors[np.argsort(-data.scores[errors].max(axis=1), kind='stable')][:MAX_EXAMPLES]
    baseline = None if data.zero_shot is None or data.zero_shot.equals_model else data.zero_shot
    class_summaries = [
        _summarize_class(int(c), confusion, targets, baseline) for c in np.unique(targets)
    ]
    return _load_template().render(
        data._asdict(),
        names=[text.format_class_name(name) for name in data.classes],
        predictions=ranking[:, 0],
        is_correct=is_correct,
        top1=estimate_accuracy(is_correct),
        top5=(ranking[:, :5] == targets[:, None]).any(axis=1).mean(),
        comparison=baseline and _compare_with_baseline(is_correct, targets, baseline),
        per_class=sorted(class_summaries, key=lambda row: row['accuracy'].value),
        support=confusion.sum(axis=1),
        matrix_labels=np.union1d(targets, ranking[:, 0]).tolist(),
        cells=[(row, column, confusion[row, column]) for row, column in np.argwhere(confusion)],
        examples=[(i, *_encode_thumbnails(load_frames(data.clips[i]))) for i in errors],
        domain_shift=data.zero_shot and _measure_domain_shift(targets, data.zero_shot),
    )


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader('mmvp.visualization'),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda item: item if isinstance(item, Markup) else text.sanitize_text(str(item)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        version=__version__, event_headings=COLUMN_NAMES, min_iou=MIN_TEMPORAL_IOU
    )
    environment.filters.update(spec=format, counted=text.format_count, shorten=text.truncate_middle)
    environment.filters.update(timestamp=text.format_timestamp, display=text.format_class_name)
    environment.tests['nan'] = math.isnan
    return environment.get_template('report.html')


def _summarize_class(
    label: int, confusion: np.ndarray, targets: np.ndarray, baseline: ZeroShotBaseline | None
) -> dict[str, Any]:
    counts, zero_shot = confusion[label], None
    if baseline is not None and label in baseline.labels:
        zero_shot = (baseline.predictions[targets[baseline.clip_indices] == label] == label).mean()
    return {
        'label': label,
        'counts': counts,
        'error_counts': counts * (np.arange(len(counts)) != label),
        'accuracy': estimate_accuracy(np.arange(counts.sum()) < counts[label]),
        'zero_shot': zero_shot,
    }


def _compare_with_baseline(
    is_correct: np.ndarray, targets: np.ndarray, baseline: ZeroShotBaseline
) -> tuple:
    is_baseline_correct = baseline.predictions == targets[baseline.clip_indices]
    is_model_correct = is_correct[baseline.clip_indices]
    return (
        is_baseline_correct,
        is_model_correct,
        estimate_gain(is_model_correct, is_baseline_correct),
    )


def _measure_domain_shift(targets: np.ndarray, baseline: ZeroShotBaseline) -> tuple:
    frames, texts = baseline.frame_embeddings, baseline.text_embeddings
    labels = torch.from_numpy(np.searchsorted(baseline.labels, targets[baseline.clip_indices]))
    shift = measure_shift(frames.flatten(0, 1), labels.repeat_interleave(frames.shape[1]), texts)
    return shift, measure_reference_distances(frames.mean(dim=1), labels, texts)


def _encode_thumbnails(sampled_frames: SampledFrames) -> tuple[list[tuple[str, str]], bool]:
    """Return (time, base64 JPEG) pairs, and whether the exposure was corrected."""
    indices = sample_indices(len(sampled_frames.frames), MAX_FRAMES)
    frames = np.stack([resize_to_fit(sampled_frames.frames[i], THUMBNAIL_SIZE) for i in indices])
    is_dark, thumbnails = bool(frames.mean() < MIN_MEAN_INTENSITY), []
    for i, frame in zip(indices, correct_exposure(frames) if is_dark else frames, strict=True):
        Image.fromarray(frame).save(file := BytesIO(), 'JPEG', quality=80)
        jpeg = base64.b64encode(file.getvalue()).decode()
        thumbnails.append((sampled_frames.format_time(sampled_frames.indices[i]), jpeg))
    return thumbnails, is_dark
