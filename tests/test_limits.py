"""Tests that input over the documented limits is rejected before memory is exhausted."""

import json
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest

from mmvp.annotations.labels import split_distinct_labels
from mmvp.annotations.types import MAX_CLASSES
from mmvp.datasets.formats import read_annotations
from mmvp.errors import InputError
from mmvp.video.array import ArrayReader
from tests.annotations.files import write_file
from tests.video.video_specs import run_ffmpeg

# Reading any oversized test input in full would exceed `MAX_RSS_MEGABYTES`.
MAX_RSS_MEGABYTES = 400
READ_INPUTS_SCRIPT = """
import re, sys
from pathlib import Path
from mmvp.datasets.formats import read_annotations
from mmvp.errors import InputError
from mmvp.video import VideoReader

for path in sys.argv[1:]:
    try:
        if path.endswith('.txt'):
            read_annotations('list', '.', 'train', ann_file=path)
        else:
            reader = VideoReader(path)
            reader.read([len(reader) - 1])
    except InputError as error:
        print(error)
print(re.search(r'VmHWM:\\s*(\\d+)', Path('/proc/self/status').read_text())[1])
"""


def make_png_with_declared_size(side_length):
    data = bytearray(cv2.imencode('.png', np.zeros((16, 16, 3), np.uint8))[1])
    data[16:24] = struct.pack('>II', side_length, side_length)
    data[29:33] = struct.pack('>I', zlib.crc32(data[12:29]))
    return data


def make_jpeg_with_declared_size(side_length):
    data = bytearray(cv2.imencode('.jpg', np.zeros((16, 16, 3), np.uint8))[1])
    size_offset = data.index(b'\xff\xc0') + 5
    data[size_offset : size_offset + 4] = struct.pack('>HH', side_length, side_length)
    return data


@pytest.mark.skipif(sys.platform != 'linux', reason='reads its peak memory from /proc')
def test_oversized_frames_and_lists_are_rejected_within_memory_limit(tmp_path, pytestconfig):
    for name, data in [
        ('jpeg/1.jpg', make_jpeg_with_declared_size(16000)),
        ('png/1.png', make_png_with_declared_size(16000)),
        *(
            (f'growing/{n}.jpg', make_jpeg_with_declared_size(16000 if n == 9 else 16))
            for n in range(10)
        ),
    ]:
        write_file(tmp_path / name, '').write_bytes(data)
    run_ffmpeg('-i', tmp_path / 'growing/%d.jpg', '-c', 'copy', tmp_path / 'growing.avi')
    write_file(tmp_path / 'long.txt', 'a.mp4 run\n' * 5_000_000)
    expected_messages = {
        'jpeg': 'the limit is 67,108,864 pixels',
        'png': 'the limit is 67,108,864 pixels',
        'growing': '9.jpg is not a readable image',
        'growing.avi': 'damaged video',
        'long.txt': 'limit of 2,000,000 lines',
    }
    command = [
        sys.executable,
        '-c',
        READ_INPUTS_SCRIPT,
        *(tmp_path / name for name in expected_messages),
    ]
    *lines, peak_rss_kilobytes = subprocess.check_output(
        command, cwd=pytestconfig.rootpath
    ).splitlines()
    for line, (name, message) in zip(lines, expected_messages.items(), strict=True):
        assert name in line.decode()
        assert message in line.decode()
    assert int(peak_rss_kilobytes) < MAX_RSS_MEGABYTES * 1024


def test_array_reader_enforces_frame_size_limits():
    with pytest.raises(InputError, match='4000 x 2; one side may be 50 times the other'):
        ArrayReader(np.zeros((1, 2, 4000, 3), np.uint8))


def test_class_count_limit_applies_to_every_format(tmp_path):
    names = [f'class {index} a' for index in range(MAX_CLASSES + 1)]
    assert len(split_distinct_labels(names[1:])) == MAX_CLASSES
    for name in names:
        (tmp_path / name).mkdir()
    write_file(tmp_path / 'names.txt', '\n'.join(names))
    write_file(tmp_path / 'train.txt', ''.join(f'{name}.mp4,{name}\n' for name in names))
    write_file(tmp_path / 'labels.json', json.dumps(dict.fromkeys(names, '0')))
    write_file(tmp_path / 'train.json', '[]')
    for read_input in (
        lambda: split_distinct_labels(names),
        lambda: read_annotations('class_folders', tmp_path, 'train'),
        lambda: read_annotations('list', tmp_path, 'train'),
        lambda: read_annotations('list', tmp_path, 'train', label_file='names.txt'),
        lambda: read_annotations('ssv2', tmp_path, 'train'),
    ):
        with pytest.raises(InputError, match='has 10,001 classes; the limit is 10,000'):
            read_input()


@pytest.mark.parametrize(
    ('token', 'repeat_count', 'message'),
    [
        ('[', 10**5, 'too deep'),
        ('1', 10**4, 'number too long'),
        (',', 10**7, 'limit of 5,000,000 values'),
    ],
)
def test_read_ssv2_rejects_json_over_limits(tmp_path, token, repeat_count, message):
    write_file(tmp_path / 'train.json', token * repeat_count)
    with pytest.raises(InputError, match=rf'train\.json.*{message}'):
        read_annotations('ssv2', tmp_path, 'train')
