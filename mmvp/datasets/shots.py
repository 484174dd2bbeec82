"""K-shot sampling and shot lists."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from mmvp.annotations.formats.names import make_clip_name
from mmvp.annotations.text import read_lines
from mmvp.annotations.types import (
    Annotations,
    Clip,
    find_background,
    format_truncated_list,
    normalize_class_name,
)
from mmvp.errors import InputError

_TRAILING_NUMBER = re.compile(r'[\s,;]+\d+$')


def draw_shots(annotations: Annotations, shots: int, seed: int) -> tuple[Clip, ...]:
    """Sample `shots` clips per class, or all clips of a smaller class.

    Clips are ranked by a hash of the seed and their name. No random generator or listing order
    is involved, so a sample is reproducible, and contains every smaller sample of the same seed.
    """
    if isinstance(shots, bool) or not isinstance(shots, int) or shots < 1:
        raise InputError(f'shots must be a positive integer, not {shots!r}')

    def compute_rank(clip: Clip) -> bytes:
        return hashlib.sha256(f'{seed}:{clip.name}'.encode()).digest()

    clips_by_label = defaultdict(list)
    for clip in sorted(annotations.clips, key=compute_rank):
        clips_by_label[clip.label].append(clip)
    return tuple(clip for label in sorted(clips_by_label) for clip in clips_by_label[label][:shots])


def select_training_clips(
    annotations: Annotations, shots: int | None, seed: int
) -> tuple[Clip, ...]:
    """Sample `shots` clips per class and append every background clip; `None` selects all clips.

    The background class is heterogeneous, so `shots` does not limit it.
    """
    if shots is None:
        return annotations.clips
    background_label = find_background(annotations.classes)
    action_clips = (
        clip for clip in draw_shots(annotations, shots, seed) if clip.label != background_label
    )
    return (*action_clips, *(clip for clip in annotations.clips if clip.label == background_label))


def select_shots(annotations: Annotations, shot_list: Path) -> tuple[Clip, ...]:
    """Return the clips that `shot_list` names, in its order, ignoring its labels."""
    index = _ClipIndex(annotations)
    lines = read_lines(Path(shot_list))
    line_numbers: dict[Clip, int] = {}
    unknown_rows = []
    for line in lines:
        matches = index.find_clips(line.text)
        if not matches:
            unknown_rows.append(f'{line.text.strip()!r} (line {line.number})')
        elif len(matches) > 1:
            names = format_truncated_list([clip.name for clip in matches])
            raise line.make_error(f'{line.text.strip()!r} is ambiguous; write one of {names}')
        elif (first_number := line_numbers.setdefault(matches[0], line.number)) != line.number:
            raise line.make_error(f'{matches[0].name} is already listed on line {first_number}')
    if unknown_rows:
        raise InputError(
            f'{shot_list}: {len(unknown_rows)} of {len(lines)} entries are not in the training '
            f'set, so the list may be for another split: {format_truncated_list(unknown_rows)}'
        )
    return tuple(line_numbers)


def write_shots(clips: Iterable[Clip], path: Path) -> None:
    """Write one clip name per line, for `select_shots`."""
    Path(path).write_bytes(''.join(f'{clip.name}\n' for clip in clips).encode())


class _ClipIndex:
    """Finds clips by their full name, or else by file stem."""

    def __init__(self, annotations: Annotations) -> None:
        self._labels = {
            normalize_class_name(name): label for label, name in enumerate(annotations.classes)
        }
        self._clips_by_name = {clip.name: clip for clip in annotations.clips}
        self._clips_by_stem = defaultdict(list)
        for clip in annotations.clips:
            self._clips_by_stem[make_clip_name(clip.name.rpartition('/')[2])].append(clip)

    def find_clips(self, line: str) -> list[Clip]:
        if line in self._clips_by_name:
            return [self._clips_by_name[line]]
        entry = line.strip(' \t,;').replace('\\', '/')
        # A label may follow the name, or a frame count and a label; a name may end in a number.
        for _ in range(3):
            if matches := self._find_entry(make_clip_name(entry.strip('"'))):
                return matches
            entry = _TRAILING_NUMBER.sub('', entry)
        return []

    def _find_entry(self, name: str) -> list[Clip]:
        if name in self._clips_by_name:
            return [self._clips_by_name[name]]
        path = PurePosixPath(name)
        # `Run/001` must not match `Walk/001`.
        label = self._labels.get(normalize_class_name(path.parent.name))
        return [
            clip for clip in self._clips_by_stem.get(path.name, []) if label in (None, clip.label)
        ]
