"""Builders of small datasets. No annotation reader opens a clip, so most clips are empty files."""

import subprocess

from imageio_ffmpeg import get_ffmpeg_exe


def run_ffmpeg(*arguments):
    subprocess.run([get_ffmpeg_exe(), '-v', 'error', *map(str, arguments)], check=True)


def generate_video(path, duration, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = f'testsrc2=s=96x64:r=10:d={duration}'
    run_ffmpeg('-f', 'lavfi', '-i', source, '-c:v', 'libx264', '-g', 10, *options, path)
    return path


def remux_video(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    run_ffmpeg('-i', source, '-c', 'copy', destination)
    return destination


def touch_files(root, *paths):
    for path in paths:
        write_file(root / path, '')


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def map_clips_to_classes(annotations):
    return {clip.name: annotations.classes[clip.label] for clip in annotations.clips}
