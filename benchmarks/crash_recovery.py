"""Checks that training, caching and export recover from SIGKILL, and that SIGINT leaks no worker.

python benchmarks/crash_recovery.py [--kills 20] [--seed 0]

Each job is killed `--kills` times after a random delay. Every second kill is further delayed until
a partial file exists.
"""

import argparse
import gc
import multiprocessing
import os
import random
import shutil
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import cv2
import torch
from mmaction.registry import DATASETS, MODELS
from mmengine.config import Config
from random_models import save_random_clip
from safetensors.torch import load_file

import mmvp
from mmvp.annotations.types import build_data_info
from mmvp.cli.common import INTERRUPTED, report_input_errors
from mmvp.datasets.synthetic import write_synthetic_clips
from mmvp.datasets.transforms import build_spec
from mmvp.engine.checkpoints import POINTER_FILE, read_checkpoint
from mmvp.engine.config import disable_testing, load_config
from mmvp.engine.runner import train_model
from mmvp.file_utils import get_config_path
from mmvp.models.backend import build_feature_pipeline

EPOCH_COUNT = 3


class Job(Protocol):
    def run(self, directory: Path) -> None:
        """Start the job in `directory`, or resume it from the files in `directory`."""

    def check_after_kill(self, directory: Path) -> None:
        """Check that the files of a killed run are usable."""

    def load_result(self, directory: Path) -> list[torch.Tensor]:
        """Return the tensors that a completed run saved."""


class TrainingJob:
    def __init__(self, config: Config, worker_count: int = 0) -> None:
        self.config = disable_testing(config)
        self.config.merge_from_dict(
            {
                'resume': True,
                'train_cfg': dict(
                    max_epochs=EPOCH_COUNT, gradient_frames=1, final_fit=dict(steps=3)
                ),
                'train_dataloader': dict(
                    batch_size=2, num_workers=worker_count, dataset=dict(shots=1)
                ),
            }
        )

    def run(self, directory: Path) -> None:
        self.config.work_dir = str(directory)
        with report_input_errors():
            train_model(self.config)

    def check_after_kill(self, directory: Path) -> None:
        epochs = {
            str(path): read_checkpoint(path)['meta']['epoch'] for path in directory.glob('*.pth')
        }
        pointer_path = directory / POINTER_FILE
        resume_epoch = epochs[pointer_path.read_text()] if pointer_path.exists() else 0
        # The pointer file is updated after a checkpoint is complete.
        check_condition(
            resume_epoch >= max(epochs.values(), default=0) - 1, 'a saved epoch is lost'
        )

    def load_result(self, directory: Path) -> list[torch.Tensor]:
        check_condition(not find_partial_files(directory), 'a partial file remains')
        return list(read_checkpoint(directory / f'epoch_{EPOCH_COUNT}.pth')['state_dict'].values())


class CachingJob:
    def __init__(self, config: Config) -> None:
        self.model = MODELS.build(config.model)
        self.dataset = DATASETS.build(config.test_dataloader.dataset)
        self.spec = build_spec(config.test_dataloader.dataset.pipeline)

    def run(self, directory: Path) -> None:
        os.environ['XDG_CACHE_HOME'] = str(directory)
        pipeline = build_feature_pipeline(self.model, self.spec)
        pipeline.extract_all(list(map(build_data_info, self.dataset.clips)))

    def check_after_kill(self, directory: Path) -> None:
        self.load_result(directory)

    def load_result(self, directory: Path) -> list[torch.Tensor]:
        """Load every cache entry in `directory`; a corrupt entry raises an error."""
        return [load_file(path)['frames'] for path in sorted(directory.rglob('*.safetensors'))]


class ExportJob:
    """Exports a model to ONNX, overwriting a valid ONNX file on each run."""

    def __init__(self, clips: Path, backbone: str, previous_export: Path) -> None:
        self.model, self.previous_export = (
            mmvp.fit(clips, backbone=backbone, preset='small'),
            previous_export,
        )
        self.video = min(clips.glob('test/*/*'))
        self.model.export(previous_export)

    def run(self, directory: Path) -> None:
        if not (directory / 'started').exists():
            directory.mkdir(exist_ok=True)
            shutil.copyfile(self.previous_export, directory / 'model.onnx')
            (directory / 'started').touch()
        self.model.export(directory / 'model.onnx', overwrite=True)

    def check_after_kill(self, directory: Path) -> None:
        if (directory / 'started').exists():
            self.load_result(directory)

    def load_result(self, directory: Path) -> list[torch.Tensor]:
        scores = mmvp.load(directory / 'model.onnx').predict(self.video).scores
        return [torch.tensor(list(scores.values()))]


def check_condition(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f'FAILED: {message}')


def find_partial_files(directory: Path) -> list[Path]:
    return list(directory.rglob('*.partial'))


def start_job(job: Job, directory: Path) -> BaseProcess:
    """Run the job as a process group leader, forked so that it need not repeat the imports."""

    def run_job() -> None:
        os.setpgrp()
        # A shell's background job ignores SIGINT, so restore the default handler.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with directory.with_suffix('.log').open('a') as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        job.run(directory)

    # Collecting an inherited PyAV codec would deadlock the child, which lacks the codec's threads.
    gc.collect()
    process = multiprocessing.get_context('fork').Process(target=run_job)
    process.start()
    return process


def run_to_completion(job: Job, directory: Path) -> list[torch.Tensor]:
    process = start_job(job, directory)
    process.join()
    check_condition(process.exitcode == 0, directory.with_suffix('.log').read_text()[-2000:])
    return job.load_result(directory)


def wait_until(predicate: Callable[[], object], process: BaseProcess) -> None:
    while process.is_alive() and not predicate():
        time.sleep(0.001)


def kill_repeatedly(job: Job, root: Path, kill_count: int, rng: random.Random) -> None:
    root.mkdir()
    start_time = time.perf_counter()
    expected = run_to_completion(job, root / 'uninterrupted')
    seconds = time.perf_counter() - start_time
    check_condition(expected, 'the job saved no tensor')
    directories = (root / str(index) for index in count())
    killed_count = mid_write_count = 0
    while killed_count < kill_count:
        directory = next(directories)
        process = start_job(job, directory)
        process.join(rng.uniform(0, seconds))
        if killed_count % 2:
            wait_until(partial(find_partial_files, directory), process)
        process.kill()
        process.join()
        if process.exitcode == -signal.SIGKILL:
            killed_count += 1
            mid_write_count += bool(find_partial_files(directory))
            job.check_after_kill(directory)
        actual = run_to_completion(job, directory)
        is_equal = len(actual) == len(expected) and all(map(torch.equal, actual, expected))
        check_condition(is_equal, f'{root.name} differs from the uninterrupted run')
    print(
        f'{root.name}: {kill_count} kills, {mid_write_count} mid-write; '
        'all results equal the uninterrupted run'
    )


def check_interrupt(job: Job, directory: Path) -> None:
    """Send SIGINT to the whole process group, as Ctrl-C does."""
    process = start_job(job, directory)
    wait_until((directory / POINTER_FILE).exists, process)
    process_group_id = process.pid
    assert process_group_id is not None
    os.killpg(process_group_id, signal.SIGINT)
    process.join()
    check_condition(
        process.exitcode == INTERRUPTED, f'Ctrl-C exited with status {process.exitcode}'
    )
    try:
        os.killpg(process_group_id, signal.SIGKILL)
    except ProcessLookupError:
        job.check_after_kill(directory)
        print('Ctrl-C: no worker is left')
    else:
        check_condition(False, 'Ctrl-C left a worker')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--kills', type=int, default=20)
    parser.add_argument('--seed', type=int, default=0)
    args = parser.parse_args()
    # CUDA and thread pools are not fork-safe.
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    rng = random.Random(args.seed)
    with TemporaryDirectory() as temporary_path:
        root = Path(temporary_path)
        os.environ['XDG_CACHE_HOME'] = temporary_path
        write_synthetic_clips(root / 'clips', train=1, test=2, classes=('Bouncing', 'Waving'))
        config = load_config(
            get_config_path('wm_tm/folder_8shot'),
            backbone=save_random_clip(root),
            data_root=root / 'clips',
            frames=2,
        )
        kill_repeatedly(CachingJob(config), root / 'caching', args.kills, rng)
        kill_repeatedly(TrainingJob(config), root / 'training', args.kills, rng)
        export_job = ExportJob(root / 'clips', config.model.backbone.name, root / 'earlier.onnx')
        kill_repeatedly(export_job, root / 'export', args.kills, rng)
        long_job = TrainingJob(config, worker_count=2)
        long_job.config.train_cfg.max_epochs = 1000
        check_interrupt(long_job, root / 'interrupted')


if __name__ == '__main__':
    main()
