"""Wall time and peak memory of each command, including start-up, for several input sizes.

The clips are generated, and every run has an empty feature cache. `--hour` scans a minute and an
hour of 1080p instead. Needs GNU time.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import imageio_ffmpeg
from decoding import DURATION_SECONDS, write_1080p
from huggingface_hub.constants import HF_HOME

from mmvp.datasets.synthetic import ACTIONS, write_synthetic_clips
from mmvp.file_utils import get_cache_directory
from mmvp.video import VideoReader, write_video


def measure_command(benchmark_name: str, *arguments: object) -> None:
    shutil.rmtree(get_cache_directory() / 'features', ignore_errors=True)
    command = [str(argument) for argument in (Path(sys.executable).with_name('mmvp'), *arguments)]
    # GNU time measures RSS, because a direct child would inherit this process's peak RSS.
    start_time = time.perf_counter()
    result = subprocess.run(['/usr/bin/time', '-f', '%M', *command], capture_output=True, text=True)
    seconds = time.perf_counter() - start_time
    if result.returncode:
        sys.exit(result.stderr)
    print(
        f'{benchmark_name:<44} {seconds:7.2f} s {int(result.stderr.split()[-1]) / 1e3:6.0f} MB',
        flush=True,
    )


def loop_video(video: Path, repeat_count: int) -> Path:
    output_path = video.with_stem(f'{video.stem} x{repeat_count}')
    options = [
        '-v',
        'error',
        '-y',
        '-stream_loop',
        str(repeat_count - 1),
        '-i',
        str(video),
        '-c',
        'copy',
    ]
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), *options, output_path], check=True)
    return output_path


def measure_long_scan(work_dir: Path, model: str) -> None:
    write_1080p(work_dir / 'hd.mp4')
    for minutes in (1, 60):
        video = loop_video(work_dir / 'hd.mp4', 60 * minutes // DURATION_SECONDS)
        measure_command(
            f'scan --fast, {minutes} min of 1080p', 'scan', video, '--model', model, '--fast'
        )


def measure_scaling(work_dir: Path) -> None:
    small_dataset, large_dataset, many_class_dataset = (
        work_dir / 'small',
        work_dir / 'large',
        work_dir / 'many',
    )
    write_synthetic_clips(small_dataset, train=2, test=2, classes=tuple(ACTIONS)[:2])
    write_synthetic_clips(large_dataset, train=20, test=20, classes=tuple(ACTIONS)[:2], seed=1)
    for index, clip in enumerate(sorted(large_dataset.glob('train/*/*'))):
        (many_class_dataset / f'action {index // 2}').mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, many_class_dataset / f'action {index // 2}')
    video, uhd_video = (
        shutil.copyfile(next(small_dataset.glob('test/*/*')), work_dir / 'clip.mp4'),
        work_dir / '4k.mp4',
    )
    with VideoReader(video) as reader:
        frames = (cv2.resize(frame, (3840, 2160)) for frame in reader.read(range(len(reader))))
        write_video(uhd_video, frames, reader.fps)
    videos = {'1.6 s': video, '16 s': loop_video(video, 10), '1.6 s of 4K': uhd_video}
    model_flags = ['--model', small_dataset / 'model']

    measure_command('--help', '--help')
    for size_label, directory in (
        ('4 clips', small_dataset),
        ('40 clips', large_dataset),
        ('20 classes of 2', many_class_dataset),
    ):
        measure_command(f'check, {size_label}', 'check', directory)
        measure_command(
            f'fit, {size_label}',
            'fit',
            directory,
            '--preset',
            'small',
            '--out',
            directory / 'model',
        )
    for size_label, directory in (('4 clips', small_dataset), ('40 clips', large_dataset)):
        measure_command(
            f'eval --report, {size_label}',
            'eval',
            directory,
            *model_flags,
            '--report',
            work_dir / 'page.html',
        )
    for row_count in (100, 1000):
        table_path, recording = work_dir / 'rows.csv', loop_video(video, row_count)
        table_path.write_text(
            ''.join(f'{recording.name},{n},{n + 1},waving\n' for n in range(row_count))
        )
        measure_command(f'check, {row_count} rows', 'check', table_path)
    for label_count in (20, 200):
        labels = ','.join(f'action {index}' for index in range(label_count))
        measure_command(f'predict, {label_count} new labels', 'predict', video, '--labels', labels)
    measure_command('predict, 40 clips', 'predict', large_dataset / 'test', *model_flags)
    for size_label, path in videos.items():
        measure_command(f'predict, {size_label}', 'predict', path, *model_flags)
        measure_command(f'scan, {size_label}', 'scan', path, *model_flags)
        measure_command(
            f'show, {size_label}', 'show', path, *model_flags, '--out', work_dir / 'shown.png'
        )
    for size_label, directory in (('20 classes', many_class_dataset), ('2 classes', small_dataset)):
        measure_command(
            f'export, {size_label}',
            'export',
            '--model',
            directory / 'model',
            '--out',
            work_dir / 'm.onnx',
        )
    for size_label, path in (('1 clip', video), ('40 clips', large_dataset / 'test')):
        measure_command(
            f'predict from ONNX, {size_label}', 'predict', path, '--model', work_dir / 'm.onnx'
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--hour', metavar='MODEL')
    args = parser.parse_args()
    with TemporaryDirectory() as work_dir:
        os.environ.update(HF_HOME=HF_HOME, XDG_CACHE_HOME=work_dir)
        if args.hour:
            measure_long_scan(Path(work_dir), args.hour)
        else:
            measure_scaling(Path(work_dir))


if __name__ == '__main__':
    main()
