"""Runner hooks for checkpointing and progress reporting."""

from pathlib import Path
from typing import Any

from mmaction.registry import HOOKS
from mmengine.dist import is_main_process, master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner, find_latest_checkpoint

from mmvp.engine.checkpoints import (
    POINTER_FILE,
    get_checkpoint_path,
    list_checkpoints,
    read_checkpoint,
)
from mmvp.engine.distributed import unwrap_model
from mmvp.engine.train_data import compute_dataset_digest
from mmvp.errors import CheckpointError
from mmvp.file_utils import atomic_path, write_text
from mmvp.models.description import FORMAT_VERSION
from mmvp.progress import ProgressBar, ProgressCallback


@HOOKS.register_module()
class PromptCheckpointHook(Hook):
    """Saves atomically every `interval` epochs and at the end; keeps the last `max_keep_ckpts`.

    There is no `save_best`, because validation runs on the test set.
    """

    priority = 'VERY_LOW'

    def __init__(self, interval: int = 1, max_keep_ckpts: int = 2) -> None:
        self.interval = interval
        self.max_keep_ckpts = max_keep_ckpts

    def before_run(self, runner: Runner) -> None:
        path = runner.cfg.get('load_from')
        if path is None and runner.cfg.get('resume'):
            path = find_latest_checkpoint(runner.work_dir)
        if path is None or '://' in path:
            return
        # Load before MMEngine does, because its error messages omit the path.
        checkpoint = read_checkpoint(path)
        state = checkpoint.get('state_dict', checkpoint)
        try:
            unwrap_model(runner).load_state_dict(
                {name.removeprefix('module.'): value for name, value in state.items()}, strict=False
            )
        except CheckpointError as error:
            raise CheckpointError(f'{path}: {error}') from error

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        meta = checkpoint.get('meta', {})
        meta.pop('config', None)  # `Runner.resume` would execute it.
        if not runner.cfg.get('resume') or not hasattr(runner._train_loop, 'dataset'):
            return
        if (seed := meta.get('seed')) != runner.train_loop.seed:
            raise CheckpointError(f'cannot resume: the run was started with --seed {seed}')
        if meta.get('batches') != _describe_batches(runner):
            raise CheckpointError('cannot resume: the training clips or the batch size changed')

    def after_train_epoch(self, runner: Runner) -> None:
        if self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner):
            self._save_checkpoint(runner)

    @master_only
    def _save_checkpoint(self, runner: Runner) -> None:
        work_dir, epoch = Path(runner.work_dir), runner.epoch + 1
        path = get_checkpoint_path(runner, epoch)
        meta = dict(format_version=FORMAT_VERSION, batches=_describe_batches(runner))
        with atomic_path(path) as temporary_path:
            runner.save_checkpoint(str(work_dir), temporary_path.name, meta=meta)
        write_text(work_dir / POINTER_FILE, str(path))
        if self.max_keep_ckpts > 0:
            for expired_path in list_checkpoints(work_dir, epoch)[: -self.max_keep_ckpts]:
                expired_path.unlink()

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        # The log history consists of pickled objects, which `weights_only=True` rejects.
        checkpoint['message_hub'] = dict(log_scalars={}, runtime_info={}, resumed_keys={})


def _describe_batches(runner: Runner) -> dict[str, Any]:
    loop = runner.train_loop
    return dict(clips=compute_dataset_digest(loop.dataset), size=loop.batches.batch_size)


@HOOKS.register_module()
class ProgressHook(Hook):
    """Provides the loops' progress `callback`, and reports training iterations if `per_iter`."""

    def __init__(self, callback: ProgressCallback | None = None, per_iter: bool = True) -> None:
        self.callback = callback or ProgressBar()
        self.per_iter = per_iter

    def after_train_iter(self, runner: Runner, **batch: object) -> None:
        if self.per_iter and is_main_process():
            self.callback('Training', runner.iter + 1, runner.max_iters)


def get_progress_callback(runner: Runner) -> ProgressCallback | None:
    """Return the callback of the runner's `ProgressHook`, on rank 0 only."""
    callbacks = (hook.callback for hook in runner.hooks if isinstance(hook, ProgressHook))
    return next(callbacks, None) if is_main_process() else None
