"""Detection of one video in two classes, or in both the training and the test set."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mmvp.annotations.fingerprint import compute_video_digest, read_file_versions
from mmvp.annotations.types import Clip, format_truncated_list
from mmvp.errors import InputError


class Duplicate(NamedTuple):
    first: Clip
    second: Clip
    is_leakage: bool  # `first` is a training clip and `second` a test clip.

    def __str__(self) -> str:
        first_name, second_name = (
            clip.path if clip.start is None else f'{clip.name} in {clip.path}'
            for clip in (self.first, self.second)
        )
        conflict = 'train and test' if self.is_leakage else 'two classes'
        return f'{first_name} and {second_name} are the same video, in {conflict}'


def find_duplicates(
    train: Sequence[Clip], test: Sequence[Clip], identify_video: Callable[[Clip], Hashable]
) -> list[Duplicate]:
    """Find clips with equal spans and `identify_video` results that differ in label or subset."""
    first_occurrences: dict[Hashable, tuple[Clip, bool]] = {}
    duplicates = []
    for index, clip in enumerate([*train, *test]):
        is_test, key = index >= len(train), (identify_video(clip), clip.start, clip.end)
        first_clip, first_is_test = first_occurrences.setdefault(key, (clip, is_test))
        if first_clip.label != clip.label or first_is_test != is_test:
            duplicates.append(Duplicate(first_clip, clip, first_is_test != is_test))
    return duplicates


def find_copies(
    train: Sequence[Clip], test: Sequence[Clip], digests: Mapping[Clip, str | None]
) -> list[Duplicate]:
    """Find duplicates by video digest, including remuxed files, among the keys of `digests`.

    A digest of None is computed only if another clip has the same span and directory size.
    """
    keys = {clip: (clip.start, clip.end, _measure_directory(clip.path)) for clip in digests}
    counts = Counter(keys.get(clip) for clip in (*train, *test))
    train, test = (
        [clip for clip in clips if clip in keys and counts[keys[clip]] > 1]
        for clips in (train, test)
    )
    return find_duplicates(
        train, test, lambda clip: digests[clip] or compute_video_digest(clip.path)
    )


def check_no_shared_files(train: Sequence[Clip], test: Sequence[Clip] | None = None) -> None:
    """Reject a file that is in both subsets or, without `test`, in two classes. Reads no file."""
    duplicates = find_duplicates(train, test or (), lambda clip: _identify_file(clip.path))
    if errors := [
        str(duplicate) for duplicate in duplicates if test is None or duplicate.is_leakage
    ]:
        raise InputError(format_truncated_list(errors))


def _measure_directory(path: Path) -> int:
    return sum(version[0] for _, version in read_file_versions(path)) if path.is_dir() else 0


def _identify_file(path: Path) -> Hashable:
    """Return a key that all symbolic and hard links to a file share."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    # Some network file systems report inode 0 for every file.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
