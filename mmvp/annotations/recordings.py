"""Annotation table rows, validated against the timelines of their recordings."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from mmvp import video
from mmvp.annotations.fingerprint import compute_video_digest, read_file_versions
from mmvp.annotations.formats.spans import SpanRow, read_span_table
from mmvp.errors import InputError, VideoError
from mmvp.video.errors import UnreadableError
from mmvp.video.timeline import Interval

# The possible error of a row's times, for example from rounding.
TIME_TOLERANCE_SECONDS = 1.0
# The maximum overlap of two rows. An overlap must also be less than half of the shorter row.
OVERLAP_TOLERANCE_SECONDS = 0.5


class Timeline(video.Timeline):
    """A video's timeline, with its durations in seconds."""

    @property
    def duration(self) -> float:
        return float(self.timestamps[-1] + 1 / self.fps)

    @property
    def recorded_duration(self) -> float:
        return self.measure_recorded_time(0, self.duration)

    def measure_recorded_time(self, start: float, end: float) -> float:
        """Return the time from `start` to `end` outside timestamp gaps and damaged intervals."""
        return sum(
            upper_bound - lower_bound
            for lower_bound, upper_bound in self.find_recorded_intervals(start, end)
        )

    def find_recorded_intervals(
        self, start: float, end: float, margin: float = 0
    ) -> list[Interval]:
        """Split [`start`, `end`) at timestamp gaps, and at damaged intervals padded by `margin`."""
        damage = [
            (lower_bound - margin, upper_bound + margin)
            for lower_bound, upper_bound in self.damaged_intervals
        ]
        return _subtract_intervals(start, end, self._cached_gaps + damage)

    @cached_property
    def _cached_gaps(self) -> list[Interval]:
        return self.gaps


class Recording(NamedTuple):
    """A video, with the rows of all its copies sorted by start time."""

    path: Path
    timeline: Timeline
    rows: list[SpanRow]

    def find_unlabelled_intervals(self) -> list[Interval]:
        """Return the intervals at least `TIME_TOLERANCE_SECONDS` away from every row."""
        margin = TIME_TOLERANCE_SECONDS
        spans = [(row.start - margin, row.end + margin) for row in self.rows]
        return _subtract_intervals(0.0, self.timeline.duration, spans)


def read_recordings(table_paths: Sequence[Path]) -> list[Recording]:
    """Read annotation tables. Raises one error that lists every invalid row."""
    rows_by_path: dict[Path, list[SpanRow]] = defaultdict(list)
    errors: list[str] = []
    for table_path in table_paths:
        rows, row_errors = read_span_table(table_path)
        errors += row_errors
        for row in rows:
            rows_by_path[row.path].append(row)
    recordings: dict[str, Recording] = {}
    for path, rows in rows_by_path.items():
        try:
            recording = Recording(path, read_timeline(path), [])
            recordings.setdefault(compute_video_digest(path), recording).rows.extend(rows)
        except VideoError as error:
            errors.append(str(rows[0].line.make_error(str(error))))
    for recording in recordings.values():
        recording.rows.sort(key=lambda row: row.start)
        errors += [str(row.line.make_error(cause)) for row, cause in _find_row_errors(recording)]
    if errors:
        raise InputError('\n'.join(errors))
    return sorted(recordings.values(), key=lambda recording: recording.rows[0].video)


def read_timeline(path: Path) -> Timeline:
    """Return the timeline of a whole video, cached until the file changes."""
    return _read_timeline(path, read_file_versions(path))


@lru_cache(maxsize=64)
def _read_timeline(path: Path, _versions: Hashable) -> Timeline:
    return Timeline(*video.read_timeline(path))


def _subtract_intervals(
    start: float, end: float, excluded_intervals: list[Interval]
) -> list[Interval]:
    remainder = []
    for lower_bound, upper_bound in sorted(excluded_intervals):
        remainder.append((start, min(lower_bound, end)))
        start = max(start, upper_bound)
    return [
        (lower_bound, upper_bound)
        for lower_bound, upper_bound in [*remainder, (start, end)]
        if lower_bound < upper_bound
    ]


def _find_row_errors(recording: Recording) -> Iterator[tuple[SpanRow, str]]:
    timeline, previous_row = recording.timeline, None
    for row in recording.rows:
        if row.end > timeline.duration + TIME_TOLERANCE_SECONDS:
            yield row, f'it ends at {row.end:g} s, but {row.video} is {timeline.duration:g} s long'
            continue
        try:
            timeline.select(row.start, row.end)
        except UnreadableError as error:
            yield row, f'{row.video}: {error}'
        if previous_row is not None:
            overlap = round(min(previous_row.end, row.end) - row.start, 6)
            min_duration = min(previous_row.end - previous_row.start, row.end - row.start)
            if overlap > OVERLAP_TOLERANCE_SECONDS or overlap >= min_duration / 2:
                table = (
                    ''
                    if previous_row.line.path == row.line.path
                    else f' of {previous_row.line.path}'
                )
                yield row, f'it overlaps line {previous_row.line.number}{table} by {overlap:g} s'
        if previous_row is None or row.end > previous_row.end:
            previous_row = row
