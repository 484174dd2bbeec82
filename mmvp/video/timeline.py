"""Frame timestamps, time spans and timestamp gaps, in seconds from the start of a video."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmvp.video.errors import UnreadableError

type Interval = tuple[float, float]

# A gap must exceed both thresholds, so that time-lapse and variable-rate video have no gaps.
MIN_GAP_SECONDS = 10
_MIN_GAP_FRAMES = 20
_SPACING_RADIUS = 8  # Frames on each side that determine the typical frame spacing.


class Timeline(NamedTuple):
    """Sorted frame `timestamps` of shape (N,), including those in `damaged_intervals`."""

    timestamps: NDArray[np.float64]
    fps: float
    damaged_intervals: list[Interval]

    @property
    def gaps(self) -> list[Interval]:
        return find_gaps(self.timestamps)

    def select(self, start: float | None, end: float | None) -> NDArray[np.float64]:
        """Return the timestamps in [`start`, `end`), which must not overlap a damaged interval."""
        return self.timestamps[select_span(self.timestamps, start, end, self.damaged_intervals)]


def resolve_span(start: float | None, end: float | None) -> Interval:
    start, end = start or 0.0, math.inf if end is None else end
    if not 0 <= start < end:
        span = _format_span(start, end)
        raise UnreadableError(f'{span} is not a time span: it needs 0 <= start < end')
    return start, end


def select_span(
    timestamps: NDArray,
    start: float | None,
    end: float | None,
    damaged_intervals: Sequence[Interval] = (),
) -> slice:
    """Return the non-empty slice of sorted `timestamps` in [`start`, `end`)."""
    start, end = resolve_span(start, end)
    for interval in damaged_intervals:
        if interval[0] < end and start < interval[1]:
            raise UnreadableError(f'truncated or damaged from {_format_span(*interval)}')
    start_index, stop_index = np.searchsorted(timestamps, [start, end]).tolist()
    if start_index == stop_index:
        raise UnreadableError(f'no frames from {_format_span(start, end)}')
    return slice(start_index, stop_index)


def find_gaps(timestamps: NDArray) -> list[Interval]:
    """Return the gaps in sorted `timestamps`. A gap starts one median spacing after a frame."""
    spacings, gaps = np.diff(timestamps), []
    for index in np.flatnonzero(spacings > MIN_GAP_SECONDS):
        local_spacings = spacings[max(index - _SPACING_RADIUS, 0) : index + _SPACING_RADIUS + 1]
        spacing = np.percentile(local_spacings[local_spacings > 0], 50, method='lower')
        if spacings[index] > _MIN_GAP_FRAMES * spacing:
            gaps.append((float(timestamps[index] + spacing), float(timestamps[index + 1])))
    return gaps


def _format_span(start: float, end: float) -> str:
    return f'{start:g} s to ' + ('the end' if end == math.inf else f'{end:g} s')
