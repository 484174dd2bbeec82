"""Generates small versions of the input files that the documentation assumes."""

import re
import shutil
import zlib
from pathlib import Path

import cv2
import numpy as np

from mmvp.apis.scaffold import copy_scaffold
from mmvp.datasets.synthetic import ACTIONS
from mmvp.video import write_video
from tests.helpers import ROOT

CLASSES = ('pouring tea', 'waving')
FPS, DURATION_SECONDS = 5, 4
VIDEO = re.compile(r'[\w./-]+\.(?:mp4|mov|mkv|avi)\b', re.IGNORECASE)
TIMESTAMP = re.compile(r'\d+(?::\d+)*(?:\.\d+)?')


def write_recording(path, seconds=DURATION_SECONDS):
    """Write a synthetic video, seeded by `path`, that has no repeated segment."""
    rng = np.random.default_rng(zlib.crc32(str(path).encode()))
    actions = list(ACTIONS.values())

    def generate_frames():
        for frame_index in range(round(seconds * FPS)):
            if frame_index % (DURATION_SECONDS * FPS) == 0:
                action = actions[rng.integers(len(actions))]
                background = cv2.resize(rng.integers(20, 160, (3, 4, 3), np.uint8), (128, 96))
            frame = background.copy()
            action(frame, np.array([64, 48]), (255, 255, 255), frame_index / 23)
            yield frame

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_video(path, generate_frames(), FPS)


def populate_working_directory():
    """Create the files that every page starts with."""
    copy_scaffold('.')
    for name in ('benchmarks', 'requirements', 'tests'):
        Path(name).symlink_to(ROOT / name)
    for name in CLASSES:
        for video in ('train/{}/a.mp4', 'train/{}/b.mp4', 'test/{}/c.mp4'):
            write_recording('data/clips/' + video.format(name))
    shutil.copytree('data/clips/train', 'clips')
    shutil.copytree('data/clips/test', 'other_clips')
    write_recording('more_videos/d.mp4')
    split_directory = Path('data/ucf101/ucfTrainTestlist')
    split_directory.mkdir(parents=True)
    (split_directory / 'classInd.txt').write_text('1 Archery\n')
    (split_directory / 'trainlist01.txt').write_text('Archery/v_Archery_g08_c01.avi 1\n')


def ensure_videos(text):
    """Generate each missing video that `text` names, long enough for its line's timestamps."""
    durations = {}
    for line in text.splitlines():
        timestamps = [
            _parse_timestamp(timestamp) for timestamp in TIMESTAMP.findall(VIDEO.sub('', line))
        ]
        for name in VIDEO.findall(line):
            durations[name] = max(
                [
                    durations.get(name, DURATION_SECONDS),
                    *(timestamp + 1 for timestamp in timestamps),
                ]
            )
    for name, seconds in durations.items():
        if is_in_working_directory(name) and not Path(name).exists():
            write_recording(name, seconds)


def is_in_working_directory(path):
    return Path.cwd() in Path(path).resolve().parents


def _parse_timestamp(timestamp):
    return sum(
        float(component) * 60**exponent
        for exponent, component in enumerate(reversed(timestamp.split(':')))
    )
