"""Time of a tuned CPU training step, relative to open_clip's forward and backward pass.

python benchmarks/training.py [--memory wm_tm|ev_clip] [--cpu-time]
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from timing import Workload, compare_timing, print_comparison
from training_setup import METHODS, TrainingSetup, build_training_step

from mmvp.benchmarking.cost import get_peak_memory_gb
from mmvp.models.backbones import CLIPBackbone

BACKBONE = 'ViT-B-16'
TARGET_RATIO, MEMORY_TARGET_GB = 0.8, 6
VARIANTS = [('wm_tm', False), ('ev_clip', False), ('ev_clip', True)]


def build_baseline_step(batch_size: int) -> Workload:
    """Compute gradients with respect to the pixels only, because CLIP is frozen."""
    network = CLIPBackbone(BACKBONE).network
    pixels = torch.randn(8 * batch_size, 3, 224, 224, requires_grad=True)
    return lambda: network.encode_image(pixels).sum().backward()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--memory', choices=METHODS, help='measure the peak memory of one step instead'
    )
    parser.add_argument('--clips', type=int, help='batch size: 2 for timing, and 64 for memory')
    parser.add_argument('--rounds', type=int, default=2)
    parser.add_argument('--cpu-time', action='store_true', help='measure CPU time, not wall time')
    args = parser.parse_args()
    batch_size = args.clips or (64 if args.memory else 2)
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
    with TemporaryDirectory() as directory:
        setup = TrainingSetup(Path(directory), BACKBONE)
        if args.memory:
            build_training_step(setup.build_config(args.memory), batch_size)()
            peak_gb = get_peak_memory_gb()
            print(f'Peak at batch {batch_size}: {peak_gb:.1f} GB, target {MEMORY_TARGET_GB} GB')
            return
        print(f'{BACKBONE}, {batch_size} x 8 frames per step, {torch.get_num_threads()} threads')
        baseline = build_baseline_step(batch_size)
        clock = time.process_time if args.cpu_time else time.perf_counter
        for method, is_deterministic in VARIANTS:
            candidate = build_training_step(
                setup.build_config(method, is_deterministic=is_deterministic), batch_size
            )
            benchmark_name = (
                f'Training step, {METHODS[method]}{", deterministic" * is_deterministic}'
            )
            print_comparison(
                benchmark_name,
                compare_timing(baseline, candidate, args.rounds, clock),
                TARGET_RATIO,
            )


if __name__ == '__main__':
    main()
