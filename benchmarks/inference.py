"""Inference time relative to open_clip, and `mmvp predict` relative to transformers' X-CLIP.

Usage: python benchmarks/inference.py [DIR] [--rounds N] [--device DEVICE] [--cpu-time]

The baseline is open_clip's `encode_image` on the same frames: fp32 on a CPU, autocast on a GPU. The
prompts and Omnivore have random weights, which does not affect timing. With DIR, which has one
subdirectory per class, one file of each class is also classified, without the feature cache.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from timing import Comparison, Workload, compare_timing, print_comparison

import mmvp
from mmvp.annotations.labels import split_label_words
from mmvp.datasets.formats import read_class_directories
from mmvp.engine.config import load_config
from mmvp.features.extraction import FeaturePipeline
from mmvp.file_utils import get_config_path
from mmvp.inference.predictor import Predictor
from mmvp.models import CLIPRecognizer
from mmvp.models.backbones import enable_fast_mode
from mmvp.models.backend import select_device
from mmvp.models.build import build_model
from mmvp.video import VideoReader

CompareFunction = Callable[[Workload, Workload], Comparison]

FRAME_COUNT, CLASS_COUNT = 8, 101
GPU_BATCH_SIZE = 32
X_CLIP = 'microsoft/xclip-base-patch32'
# Each entry is (config directory, display name, exact target ratio, fast target ratio).
METHODS = [('wm_tm', 'Watermark + trademark', 1.0, 0.33), ('ev_clip', 'EV-CLIP', 1.5, 0.7)]


def build_method(method: str) -> CLIPRecognizer:
    config = load_config(get_config_path(f'{method}/ucf101_8shot')).model
    config.classes = [f'action {index}' for index in range(CLASS_COUNT)]
    with TemporaryDirectory() as directory:
        if encoder := config.data_preprocessor.get('encoder'):
            state = build_model(dict(type='SwinTransformer3D', arch=encoder.size)).state_dict()
            encoder.weights = f'{directory}/omnivore.torch'
            trunk = {name.replace('norm3.', 'norm.'): value for name, value in state.items()}
            torch.save(dict(trunk=trunk), encoder.weights)
        return build_model(config).eval()


def time_model(model: CLIPRecognizer, compare_workloads: CompareFunction) -> tuple[Comparison, int]:
    """Return the timing from uint8 clips to logits, and the batch size."""
    batch_size = GPU_BATCH_SIZE if model.device.type == 'cuda' else 1
    frames = torch.randint(256, (batch_size, 3, FRAME_COUNT, 224, 224), device=model.device).byte()
    images = model.data_preprocessor.normalize(frames / 255).transpose(1, 2).flatten(0, 1)
    images = images.contiguous()

    def run_baseline() -> None:
        with torch.autocast(model.device.type, model.amp_dtype, model.amp_dtype is not None):
            model.backbone.network.encode_image(images).cpu()  # The copy synchronizes a GPU.

    return compare_workloads(run_baseline, lambda: model(frames).cpu()), batch_size


def time_methods(device: torch.device, compare_workloads: CompareFunction) -> None:
    for method, name, *targets in METHODS:
        model = build_method(method).to(device)
        for mode, target in zip(('exact', 'fast'), targets, strict=True):
            if mode == 'fast':
                enable_fast_mode(model)
            result, batch_size = time_model(model, compare_workloads)
            print_comparison(
                f'{name}, {mode} ({batch_size / result.candidate:.1f} clips/s)', result, target
            )


def build_x_clip_predictor(classes: tuple[str, ...], device: torch.device) -> Callable[[Path], str]:
    """Use transformers' standard API, with labels tokenized once and `VideoReader` frames."""
    from transformers import AutoModel, AutoProcessor

    model = AutoModel.from_pretrained(X_CLIP, use_kernels=False).to(device)
    processor = AutoProcessor.from_pretrained(X_CLIP)
    labels = [split_label_words(name) for name in classes]
    texts = processor.tokenizer(labels, padding=True, return_tensors='pt').to(device)

    def predict(file: Path) -> str:
        reader = VideoReader(file)
        frames = reader.read(np.linspace(0, len(reader) - 1, FRAME_COUNT).astype(int).tolist())
        pixels = processor.image_processor(list(frames), return_tensors='pt').to(device)
        return classes[model(**texts, **pixels).logits_per_video.argmax()]

    return predict


def time_files(directory: Path, device: torch.device, compare_workloads: CompareFunction) -> None:
    annotations = read_class_directories(directory)
    files = list({clip.label: clip.path for clip in annotations.clips}.values())
    predict_baseline = build_x_clip_predictor(annotations.classes, device)
    for mode, target in (('exact', None), ('fast', 0.5)):
        model = mmvp.zero_shot(annotations.classes, device=str(device), fast=mode == 'fast')
        uncached_predictor = Predictor(
            FeaturePipeline(model.pipeline.spec, model.pipeline.backend), None
        )
        result = compare_workloads(
            lambda: list(map(predict_baseline, files)),
            partial(lambda predictor: list(predictor.predict_many(files)), uncached_predictor),
        )
        print_comparison(f'{len(files)} files, baseline X-CLIP B/32, {mode}', result, target)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=Path, nargs='?', metavar='DIR')
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--device')
    parser.add_argument('--cpu-time', action='store_true', help='measure CPU time, not wall time')
    args = parser.parse_args()
    device = select_device(args.device)
    compare_workloads = partial(
        compare_timing, clock=time.process_time if args.cpu_time else time.perf_counter
    )
    time_methods(device, partial(compare_workloads, rounds=args.rounds))
    if args.directory:
        time_files(args.directory, device, partial(compare_workloads, rounds=1 + args.rounds // 4))


if __name__ == '__main__':
    main()
