import math

import pytest

from mmvp.errors import VideoError
from mmvp.video import VideoReader, VideoStream
from mmvp.video.demuxer import Demuxer
from tests.video.pattern import read_indices
from tests.video.video_specs import AUDIO_INPUT, run_ffmpeg


@pytest.mark.parametrize(
    ('start', 'end', 'expected'),
    [
        (0.1, 0.2, range(3, 6)),
        (1.01, 1.11, range(31, 34)),
        (None, 0.1, range(3)),
        (2.9, None, range(87, 90)),
        (2.9, 60, range(87, 90)),
    ],
)
def test_span_is_half_open(video, start, end, expected):
    with VideoReader(video('h264_bframes.mp4'), start, end) as reader:
        assert read_indices(reader.read(range(len(reader)))) == list(expected)


@pytest.mark.parametrize(('start', 'end'), [(2, 1), (1, 1), (-1, 1), (None, 0), (math.nan, 1)])
def test_open_rejects_invalid_span(video, start, end):
    with pytest.raises(VideoError, match='is not a time span'):
        VideoReader(video('h264_bframes.mp4'), start, end)


@pytest.mark.parametrize('name', ['h264_bframes.mp4', 'h264.mkv', 'mpeg_ts.ts', 'xvid_bframes.avi'])
@pytest.mark.parametrize(('start', 'end'), [(10, 11), (1.001, 1.002)])
def test_open_rejects_empty_span(video, name, start, end):
    with pytest.raises(VideoError, match=f'no frames from {start} s to {end} s'):
        VideoReader(video(name), start, end)


@pytest.mark.parametrize('suffix', ['.mp4', '.mkv', '.ts', '.avi'])
def test_open_demuxes_only_packets_near_span(video, tmp_path, monkeypatch, suffix):
    path = tmp_path / f'ten minutes{suffix}'
    run_ffmpeg('-stream_loop', 199, '-i', video('h264_bframes.mp4'), '-c', 'copy', path)
    demuxed_timestamps = []
    original_demux = Demuxer._demux

    def record_packets(self):
        for packet in original_demux(self):
            demuxed_timestamps.append(packet.dts)
            yield packet

    monkeypatch.setattr(Demuxer, '_demux', record_packets)
    with VideoReader(path, 300.99, 301.99) as reader:
        assert len(reader) == 30
        assert read_indices(reader.read([0, 29])) == [30, 59]
    assert 30 <= len(demuxed_timestamps) < 500  # The file has 18,000 packets.


@pytest.mark.parametrize('suffix', ['.mkv', '.mp4', '.ts'])
def test_timestamps_include_audio_lead(video, tmp_path, suffix):
    delayed_path = tmp_path / f'late{suffix}'
    sources = [*AUDIO_INPUT.split(), '-itsoffset', 2, '-i', video('h264_bframes.mp4')]
    run_ffmpeg(*sources, '-c:v', 'copy', '-c:a', 'aac', delayed_path)
    with VideoReader(delayed_path, 3, 4) as reader:
        assert read_indices(reader.read([0]))[0] == pytest.approx(30, abs=1)
    with VideoStream(delayed_path) as stream:
        visible_indices = read_indices([frame for _, frame in stream.sample(1.0)])
        assert visible_indices[:5] == pytest.approx([0, 0, 0, 30, 60], abs=1)
        assert stream.end == pytest.approx(5, abs=0.05)
