"""The inputs of `fit`, `eval` and `check`: any mix of clip directories and annotation tables."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from mmvp import PathLike
from mmvp.annotations.fingerprint import compute_video_digest
from mmvp.annotations.formats.folder import find_class_root, read_class_directories
from mmvp.annotations.recordings import (
    TIME_TOLERANCE_SECONDS,
    Recording,
    read_recordings,
    read_timeline,
)
from mmvp.annotations.types import (
    BACKGROUND,
    Annotations,
    Clip,
    Subset,
    find_background,
    merge_class_names,
    normalize_class_name,
)
from mmvp.datasets.shots import draw_shots
from mmvp.errors import InputError, VideoError
from mmvp.video import is_video_file
from mmvp.video.errors import UnreadableError

Sources = PathLike | Sequence[PathLike]

# This limit bounds the encoding cost of background video of any total duration.
MAX_BACKGROUND_SEGMENTS = 64
_WORKBOOK_SUFFIXES = ('.xlsx', '.xls', '.ods', '.numbers')


def list_sources(sources: Sources) -> list[Path]:
    """Return the distinct paths of one source or several."""
    sources = [sources] if isinstance(sources, str | os.PathLike) else sources
    expanded_paths = [Path(source).expanduser() for source in sources]
    paths = list({path.resolve(): path for path in expanded_paths}.values())
    if not paths:
        raise InputError('expected a clip directory or an annotation table')
    for path in filter(Path.is_file, paths):
        if path.suffix.lower() in _WORKBOOK_SUFFIXES:
            raise InputError(f'{path} is a workbook; save it as CSV')
        if is_video_file(path):
            raise InputError(f'{path} is a video; expected a clip directory or an annotation table')
    return paths


def list_tables(paths: Sequence[Path]) -> list[Path]:
    """Return the paths that name annotation tables rather than directories."""
    return [path for path in paths if path.is_file() or (path.suffix and not path.exists())]


def read_sources(sources: Sources, subset: Subset, fully_annotated: bool = False) -> Annotations:
    """Merge all sources. With `fully_annotated`, a recording's unlabelled time is background."""
    paths = list_sources(sources)
    table_paths = list_tables(paths)
    if fully_annotated and not table_paths:
        raise InputError('fully_annotated requires an annotation table')
    roots = [find_class_root(path, subset) for path in paths if path not in table_paths]
    named_clips = [
        (annotations.classes[clip.label], clip)
        for annotations in map(read_class_directories, roots)
        for clip in annotations.clips
    ]
    recordings = read_recordings(table_paths)
    _check_recordings_are_not_clips(recordings, [clip for _, clip in named_clips])
    unlabelled_clips = []
    for recording in recordings:
        named_clips += [
            (row.label, _make_span_clip(recording, row.start, row.end, row.group))
            for row in recording.rows
        ]
        if fully_annotated:
            groups = {row.group for row in recording.rows}
            group = groups.pop() if len(groups) == 1 else None
            intervals = recording.find_unlabelled_intervals()
            unlabelled_clips += [
                _make_span_clip(recording, *interval, group) for interval in intervals
            ]
    annotations = _assign_labels(named_clips + [(BACKGROUND, clip) for clip in unlabelled_clips])
    return _sample_background(annotations, {clip.name for clip in unlabelled_clips})


def read_subset(
    root: Path, subset: Subset, *, more: Sequence[PathLike] = (), fully_annotated: bool = False
) -> Annotations:
    """Read the dataset format `sources`."""
    return read_sources([root, *more], subset, fully_annotated)


def _check_recordings_are_not_clips(recordings: list[Recording], clips: list[Clip]) -> None:
    """Reject a recording that is also a whole clip, whose actions would then have two labels."""
    rows = {compute_video_digest(recording.path): recording.rows[0] for recording in recordings}
    for clip in clips if rows else ():
        with suppress(VideoError):  # `validate_clips` reports all unreadable clips.
            if row := rows.get(compute_video_digest(clip.path)):
                raise row.line.make_error(f'{row.video} is also the whole clip {clip.path}')


def _make_span_clip(recording: Recording, start: float, end: float, group: str | None) -> Clip:
    row = recording.rows[0]
    group = group and normalize_class_name(group)
    return Clip(f'{row.video}@{start:.3f}', row.path, 0, start, end, group)


def _assign_labels(named_clips: Sequence[tuple[str, Clip]]) -> Annotations:
    """Label each (class name, clip) pair, and sort the clips by label."""
    classes = merge_class_names([name for name, _ in named_clips], 'the dataset')
    labels = {key: label for label, key in enumerate(classes)}
    clips = (replace(clip, label=labels[normalize_class_name(name)]) for name, clip in named_clips)
    return Annotations(tuple(classes.values()), tuple(sorted(clips, key=lambda clip: clip.label)))


def _sample_background(annotations: Annotations, unlabelled_names: set[str]) -> Annotations:
    """Replace unlabelled time and long background clips by a sample of action-length segments.

    Each clip or row that is explicitly labelled as background contributes at least one segment.
    """
    label = find_background(annotations.classes)
    if label is None:
        return annotations
    clips = [clip for clip in annotations.clips if clip.label != label]
    # `duration` is a power of two, so that a refit with a few more rows reuses cached segments.
    duration = 2.0 ** round(np.log2(max(median(map(_read_duration, clips)) if clips else 0, 1)))

    def sample_segments(segments: list[Clip], count: int) -> tuple[Clip, ...]:
        return draw_shots(replace(annotations, clips=tuple(segments)), count, seed=0)

    all_segments: list[Clip] = []
    for clip in (clip for clip in annotations.clips if clip.label == label):
        is_unlabelled = clip.name in unlabelled_names
        should_split = is_unlabelled or _read_duration(clip) >= 4 * duration
        segments = list(_split_clip(clip, duration)) if should_split else []
        all_segments += segments
        if not is_unlabelled:
            clips += sample_segments(segments, 1) or [clip]
    clips = list(dict.fromkeys([*clips, *sample_segments(all_segments, MAX_BACKGROUND_SEGMENTS)]))
    if all(clip.label != label for clip in clips):
        raise InputError(f'no background: no unlabelled interval lasts {duration / 2:g} s or more')
    return replace(annotations, clips=tuple(sorted(clips, key=lambda clip: clip.label)))


def _split_clip(clip: Clip, duration: float) -> Iterator[Clip]:
    timeline = read_timeline(clip.path)
    bounds = clip.start or 0, clip.end or timeline.duration
    for interval_start, interval_end in timeline.find_recorded_intervals(
        *bounds, margin=TIME_TOLERANCE_SECONDS
    ):
        for start in (
            np.arange(interval_start, interval_end - duration / 2 + 1e-6, duration)
            .round(3)
            .tolist()
        ):
            end = min(start + duration, interval_end)
            with suppress(UnreadableError):  # At a low frame rate, a segment may have no frame.
                timeline.select(start, end)
                yield replace(clip, name=f'{clip.name}@{start:.3f}', start=start, end=end)


def _read_duration(clip: Clip) -> float:
    if clip.start is not None and clip.end is not None:
        return clip.end - clip.start
    try:
        return read_timeline(clip.path).recorded_duration
    except VideoError:
        return 0  # `validate_clips` reports all unreadable clips.
