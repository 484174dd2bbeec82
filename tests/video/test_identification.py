"""Tests `is_video_file` and `compute_stream_digest`."""

import os
import shutil

import pytest

from mmvp.errors import VideoError
from mmvp.video import compute_stream_digest, is_video_file, write_video
from tests.video.pattern import draw_frame
from tests.video.test_images import save_frame
from tests.video.video_specs import AUDIO_INPUT, run_ffmpeg


@pytest.mark.parametrize('name', ['2.dav', '3.insv', 'no_suffix'])
@pytest.mark.parametrize('source', ['mpeg_ts.ts', 'h264_bframes.mp4', 'xvid.avi', 'mpeg2.mpg'])
def test_is_video_file_probes_unlisted_suffix(video, tmp_path, source, name):
    assert is_video_file(shutil.copy(video(source), tmp_path / name))


def test_is_video_file_rejects_other_files(tmp_path):
    (tmp_path / 'README').write_text('Not a video.\n' * 50)
    (tmp_path / 'empty').touch()
    (tmp_path / 'directory').mkdir()
    os.mkfifo(tmp_path / 'fifo')
    save_frame(tmp_path / 'frame.jpg', 0)
    shutil.copy(tmp_path / 'frame.jpg', tmp_path / 'thumbnail.thm')
    cover_art_options = ['-c:v', 'copy', '-disposition:v', 'attached_pic']
    run_ffmpeg(
        *AUDIO_INPUT.split(), '-i', tmp_path / 'frame.jpg', *cover_art_options, tmp_path / 'a.m4a'
    )
    assert [
        path for path in [*tmp_path.iterdir(), tmp_path / 'missing'] if is_video_file(path)
    ] == []
    assert is_video_file(tmp_path / 'missing.MP4')


@pytest.mark.parametrize(
    ('name', 'suffixes'),
    [
        ('h264_bframes.mp4', '.mp4 .mkv .mov .ts .avi .flv'),
        ('mpeg_ts.ts', '.mp4 .mkv .avi'),
        ('edit_list.mp4', '.mp4 .mkv'),
        ('hevc_10bit.MOV', '.mp4 .mkv .ts'),
        ('hevc.ts', '.mp4'),
        ('xvid.avi', '.mp4 .mkv .ts'),
        ('mpeg4_bframes.mp4', '.avi .mkv'),
        ('mpeg2.ts', '.mov .mkv .mpg'),
        ('av1.mp4', '.mkv .ivf'),
        ('vp9.webm', '.mp4 .ivf'),
        ('mjpeg.avi', '.mov .mkv'),
    ],
)
def test_digest_is_invariant_to_remuxing(video, tmp_path, name, suffixes):
    for suffix in suffixes.split():
        path = tmp_path / f'copy{suffix}'
        run_ffmpeg('-i', video(name), '-c', 'copy', path)
        assert compute_stream_digest(path) == compute_stream_digest(video(name)), suffix


def test_digest_differs_if_only_last_frame_differs(tmp_path):
    paths = [tmp_path / f'{index}.mp4' for index in range(3)]
    for index, path in enumerate(paths):
        write_video(path, [draw_frame(0)] * 60 + [draw_frame(index)], 30)
    assert len(set(map(compute_stream_digest, paths))) == 3


def test_digest_rejects_directory(tmp_path):
    with pytest.raises(VideoError, match='not a regular file'):
        compute_stream_digest(tmp_path)
