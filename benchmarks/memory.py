"""Resident memory over 2,000 decoded clips, and over an hour of video. Linux only.

Usage: python benchmarks/memory.py [--clips 2000]
"""

import argparse
import mmap
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mmvp.errors import VideoError
from mmvp.motion.transform import MeasureMotion
from mmvp.transforms.decoding import VideoReaderDecode, VideoReaderInit
from mmvp.transforms.exposure import CorrectExposure
from mmvp.transforms.sampling import SampleWholeClip
from mmvp.video import VideoStream, write_video

WARM_UP_FRACTION = 0.1  # Memory must be constant after this fraction of the items.
HOUR_FPS = 5


def get_resident_megabytes() -> float:
    return int(Path('/proc/self/statm').read_text().split()[1]) * mmap.PAGESIZE / 2**20


def report_memory(name: str, items: Iterable[object], total_count: int) -> None:
    sample_points = {
        round(total_count * fraction) for fraction in (WARM_UP_FRACTION, 0.25, 0.5, 0.75, 1)
    }
    samples = [
        (item_count, get_resident_megabytes(), len(list(Path('/proc/self/fd').iterdir())))
        for item_count, _ in enumerate(items, 1)
        if item_count in sample_points
    ]
    for item_count, megabytes, open_file_count in samples:
        print(f'{item_count:>6,} {name}: {megabytes:6.1f} MB, {open_file_count} open files')
    print(
        f'Growth after the first {WARM_UP_FRACTION:.0%}: {samples[-1][1] - samples[0][1]:+.1f} MB'
    )


def generate_panning_frames(frame_count: int, height: int, width: int) -> Iterator[np.ndarray]:
    scene = np.random.default_rng(0).integers(256, size=(height // 8, width // 8, 3), dtype='u1')
    scene = scene.repeat(8, axis=0).repeat(8, axis=1)
    return (np.roll(scene, t, axis=1) for t in range(frame_count))


def write_clips(directory: Path) -> list[Path]:
    """Write clips in several sizes and containers, and one truncated file."""
    paths = [directory / f'clip.{suffix}' for suffix in ('mp4', 'mkv', 'avi', 'ts', 'mov')]
    for index, path in enumerate(paths):
        write_video(path, generate_panning_frames(16, 64 + 16 * index, 128), fps=30)
    (truncated_path := directory / 'truncated.mkv').write_bytes(paths[1].read_bytes()[:-500])
    return [*paths, truncated_path]


def decode_clips(paths: Iterable[Path]) -> Iterator[object]:
    """Yield each readable clip, after the `auto` recipe's transforms."""
    transforms = (
        VideoReaderInit(),
        SampleWholeClip(motion_frames=2),
        VideoReaderDecode(short_side=96),
        MeasureMotion(),
        CorrectExposure(),
    )
    for path in paths:
        results = dict(filename=path, start_index=0)
        try:
            for transform in transforms:
                results = transform(results)
        except VideoError:
            continue
        yield results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--clips', type=int, default=2000)
    clip_count = parser.parse_args().clips
    with TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        report_memory(
            'clips', islice(decode_clips(cycle(write_clips(directory))), clip_count), clip_count
        )
        frame_count = 3600 * HOUR_FPS
        write_video(directory / 'hour.mkv', generate_panning_frames(frame_count, 48, 64), HOUR_FPS)
        with VideoStream(directory / 'hour.mkv') as stream:
            report_memory('stream frames', stream.sample(1 / HOUR_FPS), frame_count)


if __name__ == '__main__':
    main()
