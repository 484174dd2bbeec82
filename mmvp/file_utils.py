"""Standard paths, output path validation and atomic writes."""

import os
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from mmvp import PathLike
from mmvp.errors import InputError

# A partial file that was not modified for this long belongs to a terminated process.
STALE_AFTER_SECONDS = 3600


def get_cache_directory() -> Path:
    return Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache') / 'mmvp'


def get_config_path(name: str) -> Path:
    """Return the path of a shipped config, such as `wm_tm/ucf101_8shot`."""
    package = Path(__file__).parent
    root = package / '.mim' if (package / '.mim').is_dir() else package.parent
    return root / 'configs' / f'{name}.py'


def check_output_path(path: PathLike, suffixes: Collection[str], overwrite: bool) -> Path:
    """Validate an output file before the work starts, and return its expanded path."""
    path = Path(path).expanduser()
    # Resolve the path, because `new/../file` exists only after `new` is created.
    target = path.resolve()
    if path.suffix.lower() not in suffixes or target.is_dir():
        raise InputError(f'{path}: the output must be a file ending in {" or ".join(suffixes)}')
    if not overwrite and (target.exists() or path.is_symlink()):
        raise InputError(f'{path} already exists; pass --overwrite (overwrite=True) to replace it')
    check_writable(path)
    return path


def check_writable(path: Path) -> None:
    """Raise unless `path` can be created or replaced."""
    parent = next(ancestor for ancestor in (path.resolve().parents or [path]) if ancestor.exists())
    if os.path.ismount(path) or not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f'cannot create or replace {path}: use a path in a writable directory')


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once it is written and synced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_files_once(path.parent)
    partial_path = path.with_name(f'.{path.name}.{uuid.uuid4().hex[:8]}.partial')
    try:
        yield partial_path
        with partial_path.open('rb+') as file:
            os.fsync(file.fileno())
        partial_path.replace(path)
    except OSError as error:
        if error.errno is not None and error.filename is None:  # ENOSPC has no file name.
            error.filename = str(path)
        raise
    finally:
        partial_path.unlink(missing_ok=True)


def remove_partial_files(directory: Path, older_than: float = 0) -> None:
    """Delete the temporary files of `atomic_path` that are at least `older_than` seconds old."""
    for partial_path in directory.glob(f'.*.{"[0-9a-f]" * 8}.partial'):
        with suppress(OSError):  # Another process may have renamed the file.
            if not older_than or time.time() - partial_path.stat().st_mtime > older_than:
                partial_path.unlink()


@cache
def _remove_stale_files_once(directory: Path) -> None:
    remove_partial_files(directory, STALE_AFTER_SECONDS)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as partial_path:
        partial_path.write_text(text, encoding='utf-8')
