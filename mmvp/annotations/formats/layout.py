"""Locating annotation files and clips, in the publisher's directory layout or MMAction2's."""

import os
from collections.abc import Sequence
from pathlib import Path

from mmvp.annotations.formats.names import strip_video_suffix
from mmvp.errors import InputError


def find_file(root: Path, directories: Sequence[str], *patterns: str) -> Path:
    """Return the first match in `directories` or their parent, under `root` or annotations/."""
    candidates = [
        (parent / directory, pattern)
        for pattern in patterns
        for parent in (root, root / 'annotations')
        for directory in (*directories, '')
    ]
    for directory, pattern in candidates:
        if matches := glob_visible_files(directory, pattern):
            return matches[0]
    searched_paths = ', '.join(str(directory / pattern) for directory, pattern in candidates)
    raise InputError(f'cannot find the annotation file {patterns[0]}; searched {searched_paths}')


def glob_visible_files(directory: Path, pattern: str) -> list[Path]:
    return sorted(path for path in directory.glob(pattern) if not path.name.startswith('.'))


class ClipFinder:
    """Finds a clip as a video with any suffix or as raw frames, listing each directory once."""

    def __init__(self, root: Path, directories: Sequence[str], suffix: str) -> None:
        candidates = [root / directory for directory in (*directories, 'videos', 'rawframes')]
        self._search_paths = [*filter(Path.is_dir, candidates), root]
        self._suffix = suffix
        self._listings: dict[str, dict[str, tuple[Path, str]]] = {}

    def find_clip(self, *stems: str) -> Path:
        """Return the path of the first existing stem, or else the expected path of `stems[0]`."""
        for stem in stems:
            directory, _, name = stem.rpartition('/')
            if directory not in self._listings:
                self._listings[directory] = self._index_directory(directory)
            if entry := self._listings[directory].get(name):
                return entry[0] / entry[1]
        return self._search_paths[0] / (stems[0] + self._suffix)

    def _index_directory(self, directory: str) -> dict[str, tuple[Path, str]]:
        listing: dict[str, tuple[Path, str]] = {}
        for parent in (path / directory for path in self._search_paths):
            for name in sorted(_list_names(parent), key=self._rank_name):
                listing.setdefault(strip_video_suffix(name), (parent, name))
        return listing

    def _rank_name(self, name: str) -> tuple[bool, bool, str]:
        """Sort the published file first, then a transcoded file, then a frame directory."""
        return not name.endswith(self._suffix), strip_video_suffix(name) == name, name


def _list_names(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)  # noqa: PTH208 (SSv2 would need 220,000 Path objects)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InputError(f'cannot read {directory}: {error.strerror}') from error
