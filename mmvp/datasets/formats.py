"""The registry of annotation formats, whose readers take `(root, subset, *, options)`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from mmvp.annotations.formats import folder, list_file, official
from mmvp.annotations.formats.folder import read_class_directories
from mmvp.annotations.types import Annotations, Subset
from mmvp.datasets import sources
from mmvp.errors import InputError

__all__ = ['FORMATS', 'read_annotations', 'read_class_directories']

FORMATS: dict[str, Callable[..., Annotations]] = {
    'folder': folder.read_subset,
    'class_folders': lambda root, subset: read_class_directories(root),
    'list': list_file.read_subset,
    'ucf101': official.read_ucf101,
    'hmdb51': official.read_hmdb51,
    'arid': official.read_arid,
    'egtea': official.read_egtea,
    'ssv2': official.read_ssv2,
    'ek100_verb': official.read_ek100,
    'sources': sources.read_subset,
}


def read_annotations(format: str, root: str | Path, subset: Subset, **options: Any) -> Annotations:
    """Read one subset of the dataset under `root`. The videos need not be present."""
    if format not in FORMATS:
        raise InputError(f'unknown dataset format {format!r}; choose from {", ".join(FORMATS)}')
    if subset not in get_args(Subset):
        raise InputError(f"the subset must be 'train' or 'test', not {subset!r}")
    read_subset = FORMATS[format]
    known_options = inspect.getfullargspec(read_subset).kwonlyargs
    if unknown_options := sorted(options.keys() - known_options):
        raise InputError(
            f'the {format} format has no option {", ".join(unknown_options)}; '
            f'it takes {", ".join(known_options) or "none"}'
        )
    return read_subset(Path(root).expanduser(), subset, **options)
