"""Validation of a dataset's clips before training."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mmvp.annotations.duplicates import find_copies
from mmvp.annotations.fingerprint import compute_video_digest
from mmvp.annotations.labels import split_distinct_labels
from mmvp.annotations.recordings import read_timeline
from mmvp.annotations.types import Annotations, Clip
from mmvp.errors import InputError, VideoError
from mmvp.progress import ProgressCallback, track_progress
from mmvp.video import VideoReader
from mmvp.video.errors import wrap_video_errors


@dataclass
class ValidationResult:
    """The duration in seconds and frame rate of each readable clip, and a message per error."""

    durations: dict[Clip, float] = field(default_factory=dict)
    frame_rates: dict[Clip, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def raise_errors(self) -> None:
        if self.errors:
            raise InputError('\n'.join(self.errors))


def validate_clips(
    train: Annotations,
    test: Sequence[Clip] = (),
    progress: ProgressCallback | None = None,
    decode: bool = False,
) -> ValidationResult:
    """Find unreadable clips and duplicates. `test` is labelled against `train.classes`.

    Files are only demuxed, unless `decode` requests that every frame of every clip be decoded.
    """
    result, digests = ValidationResult(), {}
    try:
        split_distinct_labels(train.classes)
    except InputError as error:
        result.errors.append(str(error))
    # Group the spans by recording, so that each timeline is read once and then cached.
    clips = sorted([*train.clips, *test], key=lambda c: '' if c.start is None else str(c.path))
    for clip in track_progress(clips, 'Checking', len(clips), progress):
        try:
            timeline = read_timeline(clip.path)
            with wrap_video_errors(clip.path):
                first_time, last_time = timeline.select(clip.start, clip.end)[[0, -1]].tolist()
            if decode:
                with VideoReader(clip.path, clip.start, clip.end) as reader:
                    reader.verify()
            digests[clip] = compute_video_digest(clip.path)
        except VideoError as error:
            result.errors.append(str(error))
            continue
        result.durations[clip] = timeline.measure_recorded_time(
            first_time, last_time + 1 / timeline.fps
        )
        result.frame_rates[clip] = timeline.fps
    result.errors += map(str, find_copies(train.clips, test, digests))
    return result
