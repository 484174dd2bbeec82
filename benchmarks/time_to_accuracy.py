"""Training time and top-1 of the tuned schedule, and the accuracy curve of the baseline schedule.

Both schedules train watermark and trademark prompts with ViT-B/32, on the same 8 clips per class
in batches of 8. Evaluation uses the centre crop, and evaluation time is excluded.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from timing import Comparison, print_comparison

from mmvp.engine.config import load_config
from mmvp.engine.runner import build_runner
from mmvp.file_utils import get_config_path

TARGET_RATIO = 0.1


class AccuracyCurveHook(Hook):
    """Records the elapsed training seconds and the top-1 of each evaluation in `points`."""

    def __init__(self, name: str) -> None:
        self.name, self.seconds, self.start_time = name, 0.0, time.perf_counter()
        self.points: list[tuple[float, float]] = []

    def before_val(self, runner: Runner) -> None:
        self.seconds += time.perf_counter() - self.start_time

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        top1 = 100 * metrics['acc/top1']
        self.points.append((self.seconds, top1))
        print(f'{self.name}, epoch {runner.epoch}: {top1:.1f} at {self.seconds:.0f} s', flush=True)
        self.start_time = time.perf_counter()


def train_and_record(name: str, config: Config) -> list[tuple[float, float]]:
    with TemporaryDirectory() as directory:
        config.update(work_dir=directory, log_level='ERROR')
        runner = build_runner(config)
        runner.register_hook(curve := AccuracyCurveHook(name))
        runner.train()
    return curve.points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path, help='contains train/ and test/')
    parser.add_argument('--epochs', type=int, default=10, help="the paper's configs have 500")
    parser.add_argument('--test-every', type=int, default=2, metavar='EPOCHS')
    args = parser.parse_args()
    tuned_config, baseline_config = (
        load_config(get_config_path('wm_tm/folder_8shot'), data_root=args.directory) for _ in '12'
    )
    for key, value in Config.fromfile(get_config_path('_base_/schedules/few_shot')).items():
        baseline_config[key] = value
    baseline_config.train_cfg.update(max_epochs=args.epochs, val_interval=args.test_every)
    ((seconds, top1),) = train_and_record('Tuned', tuned_config)
    curve = train_and_record('Baseline', baseline_config)
    if top1 < curve[-1][1]:
        print('MISSED: the tuned schedule has a lower final top-1 than the baseline')
    print_comparison(
        'Relative to the full baseline run', Comparison(curve[-1][0], seconds), TARGET_RATIO
    )
    baseline_seconds = next(
        elapsed_seconds
        for elapsed_seconds, accuracy in curve
        if accuracy >= min(top1, curve[-1][1])
    )
    print_comparison(
        'Relative to the baseline at equal top-1',
        Comparison(baseline_seconds, seconds),
        TARGET_RATIO,
    )


if __name__ == '__main__':
    main()
