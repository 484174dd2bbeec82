"""Reads and writes a model directory: `model.json` and `model.safetensors`."""

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from mmvp.apis.manifest import Manifest, decode_manifest
from mmvp.errors import CheckpointError, InputError
from mmvp.file_utils import atomic_path, check_writable, write_text

MANIFEST_NAME, WEIGHTS_NAME = 'model.json', 'model.safetensors'


def check_model_destination(directory: Path, overwrite: bool) -> None:
    """Raise unless a model may be saved as `directory`. Only another model is ever replaced."""
    check_writable(directory)
    directory = directory if directory.exists() else directory.resolve()  # `new/../model`
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(f'{directory} is a file, but a model is saved as a directory')
    names = {path.name for path in directory.iterdir()} - {'.DS_Store', 'Thumbs.db'}
    if unexpected_names := names - {MANIFEST_NAME, WEIGHTS_NAME}:
        raise InputError(
            f'{directory} contains {min(unexpected_names)}, which is not part of a model: '
            'use a new directory'
        )
    if names and not overwrite:
        raise InputError(f'{directory} already contains a model; pass --overwrite to replace it')


def write_model(
    directory: Path, manifest: Manifest, state: Mapping[str, Tensor], overwrite: bool
) -> None:
    """Write to a sibling staging directory, then replace `directory` with two renames."""
    check_model_destination(directory, overwrite)
    directory = directory.resolve()
    stem = f'{directory.name}.{uuid.uuid4().hex[:8]}'
    staging_directory, backup_directory = (
        directory.with_name(f'{stem}.new'),
        directory.with_name(f'{stem}.old'),
    )
    try:
        content = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
        write_text(staging_directory / MANIFEST_NAME, content.decode() + '\n')
        with atomic_path(staging_directory / WEIGHTS_NAME) as partial_path:
            partial_path.write_bytes(save({k: v.cpu().contiguous() for k, v in state.items()}))
        if directory.exists():
            directory.rename(backup_directory)
        staging_directory.rename(directory)
    except OSError as error:
        raise InputError(f'cannot save {directory}: {error.strerror}') from error
    finally:
        if backup_directory.exists() and not directory.exists():
            backup_directory.rename(directory)
        shutil.rmtree(staging_directory, ignore_errors=True)
    shutil.rmtree(backup_directory, ignore_errors=True)


def read_model(directory: Path, trust: bool) -> tuple[Manifest, dict[str, Tensor]]:
    """Return the manifest and the state dict. Runs no code from the directory."""
    try:
        manifest = decode_manifest((directory / MANIFEST_NAME).read_bytes(), trust)
        return manifest, load((directory / WEIGHTS_NAME).read_bytes())
    except CheckpointError as error:
        raise CheckpointError(f'{directory}: {error}') from error
    except OSError as error:
        raise CheckpointError(
            f'{directory} is not a model directory: {error.filename}: {error.strerror}'
        ) from error
    except (msgspec.DecodeError, ValueError, KeyError, RecursionError, SafetensorError) as error:
        raise CheckpointError(f'{directory}: the model is damaged: {error}') from error
