"""Running a config: from the command-line tools, or inside another program's process."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmaction.registry import RUNNERS
from mmengine.config import Config
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from mmengine.visualization import Visualizer

from mmvp.compat import start_cpu_process_group
from mmvp.datasets import transforms  # noqa: F401  Registration.
from mmvp.engine import schedulers, train_loops  # noqa: F401  Registration.
from mmvp.engine.config import disable_testing
from mmvp.engine.distributed import unwrap_model
from mmvp.engine.hooks import ProgressHook
from mmvp.errors import InputError
from mmvp.models import CLIPRecognizer
from mmvp.models.seeding import use_seed
from mmvp.progress import ProgressCallback

_runner_ids = count()


def build_runner(config: Config, progress: ProgressCallback | None = None) -> Runner:
    """Build MMEngine's `Runner`, which sets the process's seeds, logger and default scope."""
    config, path = config.copy(), Path(config.filename or 'config').resolve()
    if config.get('experiment_name') is None:
        # Runners with the same name and timestamp would share their log files.
        config.experiment_name = f'{path.stem}_{next(_runner_ids)}'
    if config.get('work_dir') is None:
        # Config file names are unique only within a method's directory.
        config.work_dir = str(Path('work_dirs', path.parent.name, path.stem))
    start_cpu_process_group(config.get('launcher', 'none'))
    runner = RUNNERS.build(config) if 'runner_type' in config else Runner.from_cfg(config)
    if progress is not None:
        runner.register_hook(ProgressHook(progress, per_iter=False))  # `LoggerHook` logs steps.
    return runner


def train_model(config: Config, progress: ProgressCallback | None = None) -> Runner:
    """Train a config with logs and checkpoints in its `work_dir`."""
    if config.get('train_cfg') is None:
        raise InputError(f'{config.filename} has no train_cfg: run tools/test.py on it')
    runner = build_runner(config, progress)
    runner.train()
    return runner


def evaluate_model(
    config: Config, checkpoint: str | Path | None = None, progress: ProgressCallback | None = None
) -> dict[str, float]:
    """Return the test metrics. A model without trainable parameters needs no `checkpoint`."""
    config = config.copy()
    config.load_from, config.resume = checkpoint and str(checkpoint), False
    runner = build_runner(config, progress)
    if checkpoint is None and unwrap_model(runner).requires_training:
        raise InputError(f'{config.filename} has trainable parameters: specify a checkpoint')
    return runner.test()


class _InProcessRunner(Runner):
    """A single-process runner on `cfg.device`, without the base class's process-wide setup."""

    def setup_env(self, env_cfg: dict) -> None:
        self._rank, self._world_size, self._timestamp = 0, 1, 'in_process'

    def set_randomness(self, seed: int, **options: bool) -> None:
        self._seed, self._deterministic = seed, False

    def build_logger(self, *args: Any, **options: Any) -> MMLogger:
        return MMLogger.get_current_instance()

    def build_message_hub(self, message_hub: dict | None = None) -> MessageHub:
        return MessageHub(self.experiment_name)

    def build_visualizer(self, visualizer: Any = None) -> Visualizer:
        return Visualizer(self.experiment_name)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: torch.nn.Module) -> torch.nn.Module:
        return model.to(self.cfg.device)

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        self.register_hook(dict(type='ParamSchedulerHook'))

    def dump_config(self) -> None:
        """Skip formatting the config for the temporary work directory."""

    def _log_env(self, env_cfg: dict) -> None:
        """Skip `collect_env`, which starts subprocesses."""


def train_in_process(
    config: Config, device: torch.device | str, progress: ProgressCallback | None = None
) -> CLIPRecognizer:
    """Train a config from `load_config` without logs, checkpoints, validation or workers.

    Process-wide state is unchanged afterwards. Concurrent calls run one at a time.
    """
    config = disable_testing(config)
    # Worker processes would require a `__main__` guard in the caller's script.
    config.train_dataloader = {**config.train_dataloader, 'num_workers': 0}
    with (
        use_seed(config.randomness.seed, device),  # Its lock also guards the scope and the logger.
        DefaultScope.overwrite_default_scope(config.default_scope),
        TemporaryDirectory(ignore_cleanup_errors=True) as work_dir,
    ):
        config.update(work_dir=work_dir, device=str(device), default_scope=None)
        # MMEngine's components log to the most recently created `MMLogger`.
        MMLogger.get_instance(work_dir).handlers.clear()
        try:
            runner = _InProcessRunner.from_cfg(config)
            if progress is not None:
                runner.register_hook(ProgressHook(progress))
            return runner.train().eval()
        finally:
            del MMLogger._instance_dict[work_dir]
