import os
import select
import shutil
import socket
from pathlib import Path

import pytest

from mmvp.errors import VideoError
from mmvp.video import VideoReader, VideoStream
from tests.video.pattern import read_indices
from tests.video.video_specs import AUDIO_INPUT, H264, VideoSpec, run_ffmpeg


def sample_video(path):
    with VideoStream(path) as stream:
        return list(stream.sample(0.01))


def assert_rejected(path, message):
    for read_video in (VideoReader, sample_video):
        with pytest.raises(VideoError, match=message) as exception_info:
            read_video(path)
        assert Path(path).name in str(exception_info.value)
        assert '\n' not in str(exception_info.value)


def truncate_file(source, target):
    data = source.read_bytes()
    target.write_bytes(data[: len(data) * 7 // 10 + 1])
    return target


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'clip.mp4'


def test_open_rejects_missing_file(path):
    assert_rejected(path, 'No such file')


@pytest.mark.parametrize(
    ('text', 'message'), [('', 'empty'), ('Not a video.\n' * 50, 'not a video')]
)
def test_open_rejects_non_video_file(path, text, message):
    path.write_text(text)
    assert_rejected(path, message)


def test_open_rejects_audio_only_file(path):
    run_ffmpeg(*AUDIO_INPUT.split(), path)
    assert_rejected(path, 'no video stream')


def test_open_rejects_fifo_without_blocking(path):
    os.mkfifo(path)
    assert_rejected(path, 'not a regular file')


@pytest.mark.parametrize(
    ('size', 'message'),
    [('W8200 H8200', '8200 x 8200; the limit is'), ('W2 H4000', 'one side may be 50 times')],
)
def test_open_rejects_frames_above_size_limits(tmp_path, size, message):
    path = tmp_path / 'huge.y4m'
    path.write_text(f'YUV4MPEG2 {size} F30:1 C420\n')
    assert_rejected(path, message)


def test_open_rejects_elementary_stream(tmp_path):
    assert_rejected(VideoSpec(frames=3).write(tmp_path / 'camera.h264'), 'elementary stream')


@pytest.mark.parametrize(
    'name',
    [
        'h264.mkv',
        'vp9.webm',
        'vp8_no_duration.webm',
        'xvid.avi',
        'fragmented.mp4',
        'mpeg_ts.ts',
        'h264_interlaced.mts',
        'wmv2.wmv',
        'h264.flv',
        'mpeg2.mxf',
    ],
)
def test_open_rejects_truncated_file(video, tmp_path, name):
    assert_rejected(truncate_file(video(name), tmp_path / name), 'truncated')


def test_open_accepts_padded_transport_stream(video, tmp_path):
    (tmp_path / 'padded.ts').write_bytes(video('mpeg_ts.ts').read_bytes() + bytes(1000))
    with VideoReader(tmp_path / 'padded.ts') as reader:
        assert len(reader) == 90


def test_open_rejects_truncated_faststart_mp4(path):
    assert_rejected(
        truncate_file(VideoSpec(f'{H264} -movflags faststart').write(path), path), 'truncated'
    )


def test_open_rejects_mp4_without_moov_box(video, path):
    assert_rejected(truncate_file(video('h264_bframes.mp4'), path), 'header is damaged or missing')


@pytest.fixture
def url():
    """The URL of a local test socket. The test fails if the socket receives a connection."""
    with socket.create_server(('127.0.0.1', 0)) as listener:
        yield f'http://127.0.0.1:{listener.getsockname()[1]}/clip.ts'
        readable_sockets, _, _ = select.select([listener], [], [], 0)
        assert not readable_sockets


def test_open_treats_url_as_file_name(url):
    assert_rejected(url, 'No such file')


@pytest.mark.parametrize('name', ['concat:a.mp4', 'pipe:0', 'frame%d.mp4'])
def test_open_reads_file_with_protocol_prefix(video, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(video('3_frames.mp4'), name)
    with VideoReader(name) as reader:
        assert read_indices(reader.read([2])) == [2]


@pytest.mark.parametrize('name', ['clip.mp4', 'clip.m3u8'])
@pytest.mark.parametrize('target', ['{url}', 'other.ts'])
@pytest.mark.parametrize(
    'script',
    [
        '#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n',
        "ffconcat version 1.0\nfile '{}'\n",
    ],
    ids=['playlist', 'concat'],
)
def test_open_rejects_playlist(video, tmp_path, url, script, target, name):
    shutil.copy(video('mpeg_ts.ts'), tmp_path / 'other.ts')
    (tmp_path / name).write_text(script.format(target.format(url=url)))
    assert_rejected(tmp_path / name, 'not a video')
