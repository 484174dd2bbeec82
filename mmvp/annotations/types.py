"""The types that every annotation format is read into, and class name normalization."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from mmvp.errors import InputError

Subset = Literal['train', 'test']

# The name of the negative class, for video that contains none of the actions.
BACKGROUND = '_background'
MAX_CLASSES = 10_000
_MAX_MESSAGE_ITEMS = 5
# Zero-width joiners are part of Persian and Indic spelling; variation selectors, of emoji.
_SHAPING_CHARACTERS = '\u200c\u200d\ufe0e\ufe0f'
_REMOVE_SHAPING = str.maketrans('', '', _SHAPING_CHARACTERS)
_TRAILING_PUNCTUATION = ' .,;:!?。、،؟।'


@dataclass(frozen=True)
class Clip:
    """A labelled video file or frame directory, or its span from `start` to `end` seconds.

    `name` is unique within a subset, and independent of the machine and the directory layout.
    Clips of one `group` share a scene or a person.
    """

    name: str
    path: Path
    label: int
    start: float | None = None
    end: float | None = None
    group: str | None = None


@dataclass(frozen=True)
class Annotations:
    """One subset of a dataset. A clip's label is an index into `classes`."""

    classes: tuple[str, ...]
    clips: tuple[Clip, ...]

    def with_classes(self, classes: Sequence[str]) -> 'Annotations':
        """Relabel the clips against `classes`, matching by normalized name."""
        labels = {normalize_class_name(name): label for label, name in enumerate(classes)}
        if unknown_classes := [
            name for name in self.classes if normalize_class_name(name) not in labels
        ]:
            raise InputError(
                f'unknown classes: {format_truncated_list(unknown_classes)} '
                f'(the known ones are {format_truncated_list(classes)})'
            )
        new_labels = [labels[normalize_class_name(name)] for name in self.classes]
        clips = tuple(replace(clip, label=new_labels[clip.label]) for clip in self.clips)
        return Annotations(tuple(classes), clips)


def build_data_info(clip: Clip) -> dict[str, Any]:
    """Return the input of a data pipeline, with MMAction2's keys."""
    return dict(
        filename=str(clip.path),
        clip_name=clip.name,
        label=clip.label,
        start=clip.start,
        end=clip.end,
        group=clip.group,
        start_index=0,
        modality='RGB',
    )


def clean_class_name(name: str) -> str:
    """Return the display form: NFC, with single spaces and without invisible characters."""
    if not name.isprintable():
        name = ''.join(
            character
            for character in ' '.join(name.split())
            if unicodedata.category(character) not in ('Cc', 'Cf')
            or character in _SHAPING_CHARACTERS
        )
    return unicodedata.normalize('NFC', ' '.join(name.split()))


def normalize_class_name(name: str) -> str:
    """Return the key of all spellings of a class, without case, width or trailing punctuation."""
    name = unicodedata.normalize('NFKC', name.translate(_REMOVE_SHAPING))
    key = clean_class_name(name).casefold()
    return key.rstrip(_TRAILING_PUNCTUATION) or key


def merge_class_names(names: Sequence[str], source: object) -> dict[str, str]:
    """Map each normalized name to its shortest spelling, in alphabetical order."""
    spellings: dict[str, str] = {}
    for name in sorted(map(clean_class_name, dict.fromkeys(names)), key=len):
        spellings.setdefault(normalize_class_name(name), name)
    check_class_count(len(spellings), source)
    return dict(sorted(spellings.items()))


def check_class_count(count: int, source: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(f'{source} has {count:,} classes; the limit is {MAX_CLASSES:,}')


def find_background(classes: Sequence[str]) -> int | None:
    """Return the index of the background class, if there is one."""
    keys = list(map(normalize_class_name, classes))
    return keys.index(BACKGROUND) if BACKGROUND in keys else None


def format_truncated_list(items: Sequence[str]) -> str:
    """Join the first few items for a one-line message."""
    text = ', '.join(items[:_MAX_MESSAGE_ITEMS])
    omitted_count = len(items) - _MAX_MESSAGE_ITEMS
    return f'{text} and {omitted_count} more' if omitted_count > 0 else text
