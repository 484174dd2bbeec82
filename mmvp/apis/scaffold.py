"""Copies the shipped configs and tools, for installations without a clone."""

from pathlib import Path

from mmvp.errors import InputError
from mmvp.file_utils import atomic_path, get_config_path

SUFFIXES = ('.py', '.sh')


def copy_scaffold(directory: str | Path) -> list[Path]:
    """Copy `configs/` and `tools/`, skipping existing files. Returns the files written."""
    directory, package_root = Path(directory).expanduser(), get_config_path('any').parents[1]
    if directory.exists() and not directory.is_dir():
        raise InputError(f'{directory} is not a directory')
    copied_paths = []
    for source in sorted([*package_root.glob('configs/**/*'), *package_root.glob('tools/*')]):
        target = directory / source.relative_to(package_root)
        if source.suffix in SUFFIXES and not target.exists():
            with atomic_path(target) as partial_path:
                partial_path.write_bytes(source.read_bytes())
                if source.suffix == '.sh':
                    partial_path.chmod(partial_path.stat().st_mode | 0o111)
            copied_paths.append(target)
    return copied_paths
