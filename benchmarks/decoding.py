"""CPU time to decode and preprocess a clip, relative to MMAction2's decord pipeline.

Usage: python benchmarks/decoding.py [DIR] [--steps]
"""

import argparse
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import av
import cv2
import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope
from timing import Comparison, compare_timing, print_comparison

from mmvp.annotations.formats.folder import find_videos
from mmvp.engine.config import load_config
from mmvp.file_utils import get_config_path
from mmvp.video import VideoStream

Pipeline = list[dict[str, Any]]

TARGET_RATIO = 0.5
CLIP_COUNT = 14
DURATION_SECONDS = 6
_DECORD_TRANSFORMS = {'VideoReaderInit': 'DecordInit', 'VideoReaderDecode': 'DecordDecode'}


def load_pipelines() -> dict[str, Pipeline]:
    def load_pipeline(name: str) -> Pipeline:
        return load_config(get_config_path(name)).val_dataloader.dataset.pipeline

    auto_pipeline = load_pipeline('auto/folder_8shot')
    return {
        'papers': load_pipeline('wm_tm/folder_8shot'),
        'whole clip': load_pipeline('auto/zero_shot'),
        'auto, its 41 frames decoded': auto_pipeline[:3],
        'auto, with optical flow in both': auto_pipeline,
    }


def to_decord_pipeline(pipeline: Pipeline) -> Pipeline:
    """Decode the same frames with decord, without exposure correction, which MMAction2 lacks."""
    return [
        dict(type=_DECORD_TRANSFORMS[transform['type']])
        if transform['type'] in _DECORD_TRANSFORMS
        else transform
        for transform in pipeline
        if transform['type'] != 'CorrectExposure'
    ]


def write_1080p(path: Path) -> None:
    """Write a panning texture with a moving patch: H.264, 30 fps, 6 Mbit/s, default GOP size."""
    rng = np.random.default_rng(0)
    layers = (rng.integers(64, size=(9 * n, 16 * n, 3), dtype=np.uint8) for n in (1, 4, 16, 48))
    scene = np.add.reduce([cv2.resize(layer, (2560, 1440)) for layer in layers], dtype=np.uint8)
    with av.open(path, 'w') as container:
        stream = container.add_stream('h264', 30, {'preset': 'veryfast', 'b': '6M'})
        codec = stream.codec_context
        codec.width, codec.height, codec.thread_type = 1920, 1080, 'FRAME'
        for t in range(30 * DURATION_SECONDS):
            frame = scene[t : t + 1080, 3 * t : 3 * t + 1920].copy()
            frame[300:800, 7 * t : 7 * t + 400] = scene[:500, :400]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format='rgb24')))
        container.mux(stream.encode(None))


def run_pipeline(pipeline: Compose, videos: Sequence[Path], seconds: dict[str, float]) -> None:
    for video in videos:
        results = dict(filename=str(video), start_index=0, modality='RGB')
        for transform in pipeline.transforms:
            start_time = time.process_time()
            results = transform(results)
            seconds[type(transform).__name__] += time.process_time() - start_time


def measure_pipelines(name: str, videos: Sequence[Path], rounds: int, per_transform: bool) -> None:
    for pipeline_name, pipeline in load_pipelines().items():
        transform_seconds: list[dict[str, float]] = [defaultdict(float), defaultdict(float)]
        baseline = partial(
            run_pipeline, Compose(to_decord_pipeline(pipeline)), videos, transform_seconds[0]
        )
        candidate = partial(run_pipeline, Compose(pipeline), videos, transform_seconds[1])
        total_seconds = compare_timing(baseline, candidate, rounds, clock=time.process_time)
        print_comparison(
            f'{name}, {pipeline_name}',
            Comparison(*(seconds / len(videos) for seconds in total_seconds)),
            TARGET_RATIO,
        )
        for times in transform_seconds if per_transform else ():
            scale = 1000 / len(videos) / (rounds + 1)
            print(
                '    ms:',
                ', '.join(
                    f'{transform} {seconds_sum * scale:.1f}'
                    for transform, seconds_sum in times.items()
                ),
            )


def measure_lower_bound(path: Path) -> None:
    """Time reference-frame decoding (the lower bound) and `VideoStream` against a full decode."""

    def decode_frames(skip_frame: Literal['DEFAULT', 'NONREF']) -> None:
        with av.open(path) as container:
            container.streams.video[0].codec_context.skip_frame = skip_frame
            deque(container.decode(video=0), maxlen=0)

    def sample_stream() -> None:
        with VideoStream(path) as video:
            deque(video.sample(0.2, short_side=256), maxlen=0)

    for name, workload in (
        ('reference frames only', partial(decode_frames, 'NONREF')),
        ('VideoStream, 5 frames per second', sample_stream),
    ):
        result = compare_timing(
            partial(decode_frames, 'DEFAULT'), workload, 2, clock=time.process_time
        )
        print_comparison(f'1080p, {name}', result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'directory', type=Path, nargs='?', help=f'{CLIP_COUNT} of its videos are read'
    )
    parser.add_argument(
        '--steps', action='store_true', help='also print the time of each transform'
    )
    args = parser.parse_args()
    init_default_scope('mmaction')
    # Use one thread, as a DataLoader worker does.
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    if args.directory:
        videos = find_videos(args.directory)
        selected_videos = videos[:: max(len(videos) // CLIP_COUNT, 1)][:CLIP_COUNT]
        measure_pipelines(args.directory.name, selected_videos, 2, args.steps)
    with TemporaryDirectory() as directory:
        write_1080p(path := Path(directory) / '1080p.mp4')
        measure_pipelines('1080p', [path], 2, args.steps)
        print(f'Baseline: PyAV decoding of all {DURATION_SECONDS} s:')
        measure_lower_bound(path)


if __name__ == '__main__':
    main()
