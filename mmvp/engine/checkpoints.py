"""The checkpoint files in a work directory."""

import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import master_only
from mmengine.runner import Runner

from mmvp.engine.train_data import SHOTS_FILE
from mmvp.errors import CheckpointError

POINTER_FILE = 'last_checkpoint'


def get_checkpoint_path(runner: Runner, epoch: int) -> Path:
    return Path(runner.work_dir, f'epoch_{epoch}.pth')


def get_final_checkpoint_path(runner: Runner) -> Path:
    return get_checkpoint_path(runner, runner.max_epochs)


def list_checkpoints(work_dir: Path, max_epoch: float = float('inf')) -> list[Path]:
    """Return the `epoch_N.pth` files with N <= `max_epoch`, sorted by N."""
    matches = (re.fullmatch(r'epoch_(\d+)\.pth', path.name) for path in work_dir.iterdir())
    epochs = sorted((int(match[1]), match[0]) for match in matches if match)
    return [work_dir / name for epoch, name in epochs if epoch <= max_epoch]


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load a checkpoint onto the CPU with `weights_only=True`, and verify its checksums."""
    file = Path(path).expanduser()
    try:
        checkpoint = torch.load(file, map_location='cpu', weights_only=True)
        if zipfile.is_zipfile(file):  # `torch.load` ignores the CRCs.
            with zipfile.ZipFile(file) as archive:
                if corrupt_member := archive.testzip():
                    raise zipfile.BadZipFile(corrupt_member)
    except FileNotFoundError as error:
        raise CheckpointError(f'{path}: no such checkpoint') from error
    except Exception as error:  # A corrupt archive raises many exception types.
        raise CheckpointError(
            f'{path}: corrupt, or contains objects other than tensors and primitive types'
        ) from error
    if not isinstance(checkpoint, dict):
        raise CheckpointError(f'{path}: not a checkpoint')
    return checkpoint


@master_only
def archive_previous_run(runner: Runner) -> None:
    """Move existing checkpoints and their shot list into `before_<timestamp>/`."""
    work_dir = Path(runner.work_dir)
    if not (checkpoints := list_checkpoints(work_dir)):
        return
    archive_directory = work_dir / f'before_{runner.timestamp}'
    archive_directory.mkdir(exist_ok=True)
    (work_dir / POINTER_FILE).unlink(missing_ok=True)
    for path in [*checkpoints, *work_dir.glob(SHOTS_FILE)]:
        path.rename(archive_directory / path.name)
    runner.logger.info(f"Moved the previous run's checkpoints to {archive_directory}")
