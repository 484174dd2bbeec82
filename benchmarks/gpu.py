"""Tests mixed-precision training on a GPU, then measures speed and memory. Runs offline.

python benchmarks/gpu.py [--test-only] [--no-compile]
OMP_NUM_THREADS=1 python benchmarks/gpu.py --tiny    # Smoke test, on any machine
"""

import argparse
import gc
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import open_clip
import torch
from random_models import save_random_clip
from timing import Workload, compare_timing, print_comparison
from torch import Tensor, nn
from training_setup import (
    METHODS,
    TrainingSetup,
    build_train_loop,
    build_training_step,
    decode_batch,
)

from mmvp.benchmarking.cost import get_peak_memory_gb
from mmvp.engine.runner import build_runner
from mmvp.engine.train_features import encode_samples
from mmvp.models.backbones import Frozen

TARGET_CLIPS_PER_SECOND, TARGET_TRAINING_RATIO, TARGET_MEMORY_GB = 1200, 0.5, 12


def check_training(setup: TrainingSetup, method: str, epochs: int) -> bool:
    """Train on three fixed clips, with every update in mixed precision."""
    config = setup.build_config(method, is_deterministic=True, max_epochs=epochs)
    config.optim_wrapper.optimizer.weight_decay = 0.0  # Only gradients may change a weight.
    runner = build_runner(config)
    loop = runner.train_loop
    model, batch = loop.model, decode_batch(loop, len(loop.dataset))
    frozen_networks = nn.ModuleList(
        module.network for module in model.modules() if isinstance(module, Frozen)
    )
    precisions = set()
    model.backbone.register_forward_pre_hook(
        lambda *_: precisions.add(
            torch.get_autocast_dtype('cuda') if torch.is_autocast_enabled('cuda') else None
        )
    )

    @torch.no_grad()
    def snapshot_state() -> tuple[float, Tensor, Tensor]:
        loss, _ = model.parse_losses(model.loss(*encode_samples(model, batch)))
        flatten = nn.utils.parameters_to_vector
        prompter = model.data_preprocessor
        return loss.item(), flatten(prompter.parameters()), flatten(frozen_networks.parameters())

    initial_loss, initial_prompter_weights, initial_frozen_weights = snapshot_state()
    runner.train()
    final_loss, final_prompter_weights, final_frozen_weights = snapshot_state()
    checks = {
        f'CLIP runs in {model.amp_dtype or torch.float32}': precisions == {model.amp_dtype},
        f'the loss decreases ({initial_loss:.4f} to {final_loss:.4f})': final_loss < initial_loss,
        'the weights are finite': all(
            parameter.isfinite().all() for parameter in model.parameters()
        ),
        'the prompter weights change': (final_prompter_weights - initial_prompter_weights)
        .abs()
        .median()
        > 0,
        'the frozen weights are unchanged': torch.equal(
            initial_frozen_weights, final_frozen_weights
        ),
    }
    for description, has_passed in checks.items():
        print(f'{METHODS[method]}: {description}: {"ok" if has_passed else "FAILED"}', flush=True)
    return all(checks.values())


def time_inference(setup: TrainingSetup, batch_size: int, is_compiled: bool, rounds: int) -> None:
    """Time uint8 clips on the device to logits; the baseline is open_clip under autocast."""
    model = build_train_loop(setup.build_config('wm_tm', compile=is_compiled)).model.eval()
    baseline_model = open_clip.create_model(setup.backbone, device=model.device).eval()
    shape = (batch_size, 3, setup.frames, 224, 224)
    frames = torch.randint(256, shape, dtype=torch.uint8, device=model.device)
    images = frames.transpose(1, 2).flatten(0, 1) / 255

    def run_baseline() -> Tensor:
        with torch.autocast('cuda', model.amp_dtype, enabled=model.amp_dtype is not None):
            return baseline_model.encode_image(images).cpu()  # The copy synchronizes the GPU.

    with torch.no_grad():
        result = compare_timing(run_baseline, lambda: model(frames).cpu(), rounds)
    print_comparison(f'Inference, {METHODS["wm_tm"]}{", compiled" * is_compiled}', result)
    throughput = batch_size / result.candidate
    print(f'  {throughput:,.0f} clips/s, target {TARGET_CLIPS_PER_SECOND:,} on an H100')


def time_training(
    setup: TrainingSetup, method: str, batch_size: int, is_compiled: bool, rounds: int
) -> None:
    """Time a training step of the tuned schedule against the paper's config, both with AMP."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    tuned_step = _synchronize_after(
        build_training_step(setup.build_config(method, compile=is_compiled), batch_size)
    )
    tuned_step()
    peak_gb = get_peak_memory_gb()
    baseline_step = _synchronize_after(
        build_training_step(setup.build_config(method, is_tuned=False), batch_size)
    )
    benchmark_name = f'Training step, {METHODS[method]}{", compiled" * is_compiled}'
    print_comparison(
        benchmark_name, compare_timing(baseline_step, tuned_step, rounds), TARGET_TRAINING_RATIO
    )
    print(f'  peak memory at batch {batch_size}: {peak_gb:.1f} GB, target {TARGET_MEMORY_GB} GB')


def _synchronize_after(workload: Workload) -> Workload:
    def run_and_synchronize() -> None:
        workload()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return run_and_synchronize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--test-only', action='store_true', help='skip the timing')
    parser.add_argument('--no-compile', action='store_true', help='skip the compiled rows')
    parser.add_argument('--tiny', action='store_true', help='small networks and batches')
    args = parser.parse_args()
    if not (torch.cuda.is_available() or args.tiny):
        sys.exit('error: there is no CUDA device')
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else 'CPU', torch.__version__)
    batch_size, rounds, epochs = (2, 1, 4) if args.tiny else (64, 10, 30)
    with TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        if args.tiny:
            setup = TrainingSetup(directory, save_random_clip(directory), omnivore='tiny', frames=4)
        else:
            setup = TrainingSetup(directory, save_random_clip(directory, 'ViT-B-16-quickgelu'))
        check_results = [check_training(setup, method, epochs) for method in METHODS]
        for is_compiled in [] if args.test_only else [False] if args.no_compile else [False, True]:
            time_inference(setup, batch_size, is_compiled, rounds)
            for method in METHODS:
                gc.collect()  # Reference cycles in a runner keep its model on the GPU.
                torch.compiler.reset()  # Each new model counts towards the recompilation limit.
                time_training(setup, method, batch_size, is_compiled, rounds)
    if not all(check_results):
        sys.exit('error: the training test failed')


if __name__ == '__main__':
    main()
