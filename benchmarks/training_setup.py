"""Builds the papers' models in the real training loop, on synthetic clips."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from random_models import save_random_omnivore
from timing import Workload

from mmvp.datasets.synthetic import write_synthetic_clips
from mmvp.engine.config import disable_testing, load_config
from mmvp.engine.runner import build_runner
from mmvp.engine.train_loops import FewShotTrainLoop
from mmvp.file_utils import get_config_path

METHODS = {'wm_tm': 'watermark + trademark', 'ev_clip': 'EV-CLIP'}
CLASSES = ('Bouncing', 'Spinning', 'Waving')


class TrainingSetup:
    """Builds training configs whose clips, weights and logs are stored in `directory`."""

    def __init__(
        self, directory: Path, backbone: str, omnivore: str = 'small', frames: int = 8
    ) -> None:
        self.directory, self.backbone, self.frames = directory, backbone, frames
        write_synthetic_clips(directory / 'clips', train=1, test=0, classes=CLASSES)
        self.encoder = save_random_omnivore(directory, omnivore)

    def build_config(
        self, method: str, is_tuned: bool = True, is_deterministic: bool = False, **train_cfg: Any
    ) -> Config:
        """Return the paper's HMDB-51 config; `is_tuned` adds the tuned `gradient_frames`."""
        config = load_config(
            get_config_path(f'{method}/hmdb51_8shot'),
            backbone=self.backbone,
            frames=self.frames,
            views=(1, 1),
            options=dict(work_dir=str(self.directory / method), log_level='ERROR'),
        )
        config.train_dataloader.num_workers = 0
        dataset = config.train_dataloader.dataset
        config.train_dataloader.dataset = dict(
            type=dataset.type,
            format='class_folders',
            data_root=str(self.directory / 'clips/train'),
            pipeline=config.test_pipeline if is_deterministic else dataset.pipeline,
        )
        if method == 'ev_clip':
            config.model.data_preprocessor.encoder = self.encoder
        if is_tuned:
            schedule = Config.fromfile(get_config_path('_base_/schedules/tuned'))
            config.train_cfg.gradient_frames = schedule.train_cfg.gradient_frames
        config.train_cfg.update(train_cfg)
        return disable_testing(config)


def build_train_loop(config: Config) -> FewShotTrainLoop:
    runner = build_runner(config)
    loop = runner.train_loop
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    loop.configure_steps()
    return loop


def decode_batch(loop: FewShotTrainLoop, batch_size: int) -> list[dict[str, Any]]:
    return loop.views[[(index % len(CLASSES), index) for index in range(batch_size)]]


def build_training_step(config: Config, batch_size: int) -> Workload:
    """Return one update on decoded clips: forward pass, backward pass and optimizer step."""
    loop = build_train_loop(config)
    batch = decode_batch(loop, batch_size)
    return lambda: loop.train_step(batch, batch_size)
