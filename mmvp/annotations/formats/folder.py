"""The `folder` format, with one directory per class: `root/{train,test}/<Class>/*`."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from mmvp.annotations.duplicates import check_no_shared_files
from mmvp.annotations.formats.names import make_unique_clip_names
from mmvp.annotations.types import (
    Annotations,
    Clip,
    Subset,
    check_class_count,
    clean_class_name,
    format_truncated_list,
    normalize_class_name,
)
from mmvp.errors import InputError
from mmvp.video import IMAGE_SUFFIXES, is_video_file

_SYSTEM_NAMES = {'__MACOSX', '@eaDir', '$RECYCLE.BIN', 'System Volume Information', 'lost+found'}
_SUBSET_NAMES = {'train', 'test', 'val', 'valid', 'validation'}
_COVER_STEMS = {'cover', 'folder', 'poster', 'thumb', 'thumbnail'}
# Low-resolution copies that cameras write next to each video.
_PROXY_SUFFIXES = {'.lrf', '.lrv'}
_SIDECAR_SUFFIXES = {
    '.csv',
    '.db',
    '.heic',
    '.ini',
    '.npy',
    '.srt',
    '.thm',
    '.txt',
    '.wav',
    '.xlsx',
}

_logger = logging.getLogger(__name__)


def read_subset(root: Path, subset: Subset) -> Annotations:
    subsets = find_subsets(root)
    directory = _get_subset_directory(root, subset, subsets)
    annotations = read_class_directories(directory)
    if subset == 'train' or 'train' not in subsets:
        return annotations
    classes = list(_list_class_directories(subsets['train']))
    try:
        return annotations.with_classes(classes)
    except InputError as error:
        raise InputError(f'{directory} does not match {subsets["train"]}: {error}') from error


def find_subsets(root: Path) -> dict[str, Path]:
    """Return the train/, test/ and val/ directories, in any case; none if `root` has classes."""
    directories = list(filter(Path.is_dir, _list_entries(root)))
    subsets: dict[str, Path] = {}
    for directory in directories:
        name = directory.name.lower()
        if (
            name in _SUBSET_NAMES
            and (existing_path := subsets.setdefault(name, directory)) != directory
        ):
            raise InputError(f'{existing_path} and {directory} differ only in case; merge them')
    # A class may be named "train", but then it contains videos rather than class directories.
    is_class = (any(map(is_video_file, _list_entries(path))) for path in subsets.values())
    return {} if len(subsets) < len(directories) and all(is_class) else subsets


def find_class_root(root: Path, subset: Subset) -> Path:
    """Return the parent of the class directories: `root`, or its `subset` if it has subsets."""
    subsets = find_subsets(root)
    return _get_subset_directory(root, subset, subsets) if subsets else root


def find_videos(directory: Path) -> list[Path]:
    """Return the video files and frame directories under `directory`, in alphabetical order.

    Logs a warning for each skipped file that may be a video.
    """
    return list(_walk_clips(directory, directory, ancestors=()))


def read_class_directories(root: str | Path) -> Annotations:
    """Read `root/<Class>/*`, at any depth. Classes are in alphabetical order."""
    root = Path(root).expanduser()
    directories = _list_class_directories(root)
    clips = []
    for label, directory in enumerate(directories.values()):
        paths = list(_walk_clips(directory, directory, ancestors=(root.resolve(),)))
        if not paths:
            contents = format_truncated_list([entry.name for entry in _list_entries(directory)])
            raise InputError(
                f'{directory} has no video or frame directory: it contains {contents or "nothing"}'
            )
        names = make_unique_clip_names([path.relative_to(root).as_posix() for path in paths])
        clips += [Clip(name, path, label) for name, path in zip(names, paths, strict=True)]
    check_no_shared_files(clips)
    return Annotations(tuple(directories), tuple(clips))


def _get_subset_directory(root: Path, subset: Subset, subsets: dict[str, Path]) -> Path:
    if subset not in subsets:
        raise InputError(f'{root} has no {subset}/ directory')
    return subsets[subset]


def _list_class_directories(root: Path) -> dict[str, Path]:
    entries = _list_entries(root)
    directories: dict[str, Path] = {}
    for entry in filter(Path.is_dir, entries):
        if (
            existing_path := directories.setdefault(normalize_class_name(entry.name), entry)
        ) != entry:
            raise InputError(
                f'{root}: {existing_path.name!r} and {entry.name!r} name the same class; merge them'
            )
    check_class_count(len(directories), root)
    if not directories:
        raise InputError(f'{root} has no class directories; expected {root}/<Class>/<video>')
    if videos := [entry for entry in entries if not entry.is_dir() and is_video_file(entry)]:
        raise InputError(f'{videos[0]} is not in a class directory')
    return {clean_class_name(path.name): path for _, path in sorted(directories.items())}


def _walk_clips(directory: Path, root: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    real_path = directory.resolve()
    if real_path in ancestors:  # Stop at a symlink cycle.
        return
    entries = _list_entries(directory)
    clips: list[Path] = []
    skipped_paths = []
    for entry in entries:
        if entry.is_dir():
            clips += _walk_clips(entry, root, (*ancestors, real_path))
        elif entry.suffix.lower() not in _PROXY_SUFFIXES and is_video_file(entry):
            clips.append(entry)
        else:
            skipped_paths.append(entry)
    # Images next to clips are thumbnails, and a class directory is never itself a clip.
    if not clips and any(map(_is_frame_image, entries)):
        skipped_paths = [path for path in skipped_paths if not _is_frame_image(path)]
        clips = [] if directory == root else [directory]
    for path in filter(_may_be_video, skipped_paths):
        _logger.warning('Skipped %s; if it is a clip, convert it to MP4', path)
    yield from clips


def _list_entries(directory: Path) -> list[Path]:
    """List `directory` without hidden entries, system directories and saved models."""
    try:
        entries = [
            entry
            for entry in sorted(directory.iterdir(), key=lambda entry: entry.name)
            if not entry.name.startswith('.')
            and entry.name not in _SYSTEM_NAMES
            and not os.access(entry / 'model.safetensors', os.F_OK)
        ]
    except OSError as error:
        raise InputError(f'cannot read the directory {directory}: {error.strerror}') from error
    for entry in entries:
        # A broken link may be a class or frame directory. Validation reports missing video files.
        if not entry.suffix and not entry.exists():
            raise InputError(f'{entry} is a broken link')
    return entries


def _may_be_video(path: Path) -> bool:
    """Test for binary content of unknown type, or an image type that can have several frames."""
    suffix = path.suffix.lower()
    if suffix in _SIDECAR_SUFFIXES or not path.is_file():
        return False
    try:
        with path.open('rb') as file:
            header = file.read(1024)
    except OSError:
        return True
    if suffix in IMAGE_SUFFIXES:
        return suffix.startswith('.tif') or b'acTL' in header or b'ANIM' in header
    return b'\0' in header


def _is_frame_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and path.stem.lower() not in _COVER_STEMS
