"""Clip names that do not depend on the machine or the directory layout."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from mmvp.video import VIDEO_SUFFIXES


def strip_video_suffix(path: str) -> str:
    stem, dot, extension = path.rpartition('.')
    return stem if dot + extension.lower() in VIDEO_SUFFIXES else path


def make_clip_name(relative_path: str) -> str:
    """Return a name that a video shares with its frame directory."""
    return _escape_name(strip_video_suffix(relative_path))


def make_unique_clip_names(relative_paths: Sequence[str]) -> list[str]:
    """Return clip names, which keep the suffix only where they would otherwise collide."""
    pairs = [(make_clip_name(path), _escape_name(path)) for path in relative_paths]
    counts = Counter(name for pair in pairs for name in set(pair))
    return [stem if counts[stem] == 1 else full_name for stem, full_name in pairs]


def _escape_name(name: str) -> str:
    """Return one line of valid UTF-8, whatever bytes the file name contains."""
    text = name.encode(errors='backslashreplace').decode()
    return unicodedata.normalize('NFC', text).replace('\n', r'\n').replace('\r', r'\r')
