"""Temporal decoding: a stream of class scores to segments."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The maximum gap in a segment and its default minimum duration, as fractions of the window length.
MAX_GAP_FRACTION, MIN_DURATION_FRACTION = 0.5, 0.35


@dataclass(frozen=True)
class Segment:
    """Times are seconds from the start of the video. `score` is the mean over the segment."""

    start: float
    end: float
    label: str
    score: float


class TimeStep(NamedTuple):
    start: float
    end: float
    scores: np.ndarray  # (C,)


class _Run(NamedTuple):
    start: float
    end: float
    label: int
    score_integral: float


def decode_segments(
    steps: Iterable[TimeStep],
    classes: Sequence[str],
    window_durations: np.ndarray,
    threshold: float,
    min_duration: float | None,
) -> Iterator[Segment]:
    """Decode with hysteresis. `window_durations` has shape (C,), in seconds.

    A segment continues while its class has the top score and at least half of `threshold`. It is
    kept if its mean score reaches `threshold`.
    """
    max_gaps = MAX_GAP_FRACTION * window_durations
    min_durations = (MIN_DURATION_FRACTION * window_durations).clip(max=min_duration)
    top_runs = (
        _Run(float(start), float(end), int(scores.argmax()), float(scores.max() * (end - start)))
        for start, end, scores in steps
        if scores.max() >= threshold / 2 and end > start
    )
    runs = (r for r in _merge_runs(top_runs, max_gaps) if r.end - r.start >= min_durations[r.label])
    # Removing short runs makes more runs of one class adjacent.
    for run in _merge_runs(runs, max_gaps):
        duration = run.end - run.start
        if run.score_integral >= threshold * duration and duration >= (min_duration or 0):
            score = round(run.score_integral / duration, 4)
            yield Segment(round(run.start, 3), round(run.end, 3), classes[run.label], score)


def _merge_runs(runs: Iterable[_Run], max_gaps: np.ndarray) -> Iterator[_Run]:
    current_run = None
    for run in runs:
        if (
            current_run
            and run.label == current_run.label
            and run.start - current_run.end < max_gaps[run.label]
        ):
            run = _Run(
                current_run.start,
                run.end,
                run.label,
                current_run.score_integral + run.score_integral,
            )
        elif current_run:
            yield current_run
        current_run = run
    if current_run:
        yield current_run
