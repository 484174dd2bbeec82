"""Timestamp gaps, joined segments, damage and undeclared frame rates."""

import av
import numpy as np
import pytest

from mmvp.errors import VideoError
from mmvp.video import VideoReader, VideoStream, read_timeline
from tests.video.pattern import read_indices
from tests.video.test_stream import assert_matches_reader
from tests.video.video_specs import H264, HEVC, VP8, VideoSpec, run_ffmpeg

TS_PACKET_SIZE = 188
MPEG2 = '-c:v mpeg2video -q:v 3 -bf 2'


def sample_stream(path, interval):
    """Return the consumed stream, and the frame index at each tick."""
    with VideoStream(path) as stream:
        samples = list(stream.sample_ticks(interval))
    ticks, _, frames = zip(*samples, strict=True)
    return stream, dict(zip(ticks, read_indices(frames), strict=True))


@pytest.mark.parametrize('name', ['b_frames.mp4', 'b_frames.mkv', 'b_frames.ts', 'vp8.webm'])
def test_gap_is_excluded_from_fps_and_ticks(tmp_path, name):
    options = f'{VP8 if "vp8" in name else H264} -fps_mode passthrough'
    path = VideoSpec(options, "setpts='PTS+gte(N,75)*39600/TB'").write(tmp_path / name)
    with VideoReader(path, 1, 2) as reader:
        assert len(reader) / reader.fps == pytest.approx(1)
    stream, indices = sample_stream(path, 0.1)
    assert indices == {i // 3 + 396_000 * (i >= 75): i for i in range(0, 90, 3)}
    assert stream.gaps == read_timeline(path).gaps == [pytest.approx((2.5, 39602.5), abs=2e-3)]
    assert stream.end == pytest.approx(39603, abs=2e-3)


def test_time_lapse_has_no_gaps(tmp_path):
    spec = VideoSpec(f'{H264} -fps_mode passthrough', 'setpts=N*60/TB', frames=10)
    stream, indices = sample_stream(spec.write(tmp_path / 'time_lapse.mkv'), 30)
    assert indices == {tick: tick // 2 for tick in range(19)}
    assert stream.gaps == read_timeline(stream.path).gaps == []


def test_fps_is_measured_if_webm_declares_none(tmp_path):
    path = tmp_path / 'browser.webm'
    times = np.cumsum(np.random.default_rng(0).integers(30, 51, 90)).tolist()
    with av.open(path, 'w', options={'live': '1'}) as container:
        stream = container.add_stream('libvpx', 1000, width=64, height=48)
        for timestamp in times:
            frame = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))
            frame.pts = timestamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    # Replace the DefaultDuration element with a Void element of the same size.
    default_duration = bytes.fromhex('23e383 83 0f4240')
    assert default_duration in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(default_duration, b'\xec\x85' + bytes(5)))
    with VideoReader(path, 1, 2) as reader, VideoStream(path) as stream:
        assert reader.fps == stream.fps == pytest.approx(89_000 / (times[-1] - times[0]), rel=0.01)


def join_segments(path, options, offset):
    """Concatenate frames 0 to 44 and 45 to 89 bytewise, with frame 45 at `offset` seconds."""
    selections = {'lt(n,45)': 0, 'gte(n,45)': offset}
    specs = [
        VideoSpec(f'{options} -output_ts_offset {start}', f"select='{frames}',setpts=N/30/TB")
        for frames, start in selections.items()
    ]
    path.write_bytes(b''.join([spec.write(path).read_bytes() for spec in specs]))
    return path


@pytest.mark.parametrize(
    ('name', 'options', 'offset', 'remux_suffix'),
    [
        ('overlap.ts', H264, 1.5, '.mp4'),  # The first segment is delayed by two frames.
        ('overlap.ts', H264, 1.5, '.mkv'),
        ('overlap.ts', H264, 1.5, ''),
        ('overlap.ts', HEVC, 1.3, ''),
        ('repeat.ts', f'{H264} -bf 0', 44 / 30, ''),
        ('continuous.ts', f'{H264} -bf 0', 1.5, ''),
        ('reset.ts', H264, 0, ''),
        ('reset.ts', f'{H264} -bf 0', 0.5, ''),
        ('reset.mpg', MPEG2, 0, ''),
        ('reset.mkv', H264, 0, ''),
    ],
)
def test_joined_segments_are_read_in_order(tmp_path, name, options, offset, remux_suffix):
    path = join_segments(tmp_path / name, options, offset)
    if remux_suffix:
        run_ffmpeg('-i', path, '-c', 'copy', path := path.with_suffix(remux_suffix))
    with VideoReader(path) as reader:
        assert read_indices(reader.read(range(len(reader)))) == list(range(90))
        assert read_indices(reader.read([i])[0] for i in range(89, 0, -1)) == [*range(89, 0, -1)]
    times = reader.timestamps
    assert np.diff(times).min() > 0
    assert times[-1] == pytest.approx(89 / 30, abs=0.3)
    for start_index in range(0, 80, 4):
        with VideoReader(path, times[start_index], times[start_index + 10]) as reader:
            assert read_indices(reader.read(range(len(reader)))) == [
                *range(start_index, start_index + 10)
            ]
    assert assert_matches_reader(path, 0.05)[0].damaged_intervals == []


def drop_ts_packet(path, frame_number):
    """Delete the second transport packet of a frame."""
    with av.open(path) as container:
        offset = list(container.demux(video=0))[frame_number].pos + TS_PACKET_SIZE
    data = path.read_bytes()
    assert data[offset + 1 : offset + 3] == b'\x01\x00'  # This continues the video PES packet.
    path.write_bytes(data[:offset] + data[offset + TS_PACKET_SIZE :])
    return path


@pytest.mark.parametrize('frame_number', [25, 33])
@pytest.mark.parametrize('options', [H264, f'{H264} -bf 0', f'{H264} -flags +ildct+ilme'])
def test_packet_loss_affects_only_its_interval(tmp_path, options, frame_number):
    path = VideoSpec(options, 'noise=alls=20:allf=t').write(tmp_path / 'loss.ts')
    stream, indices = sample_stream(drop_ts_packet(path, frame_number), 1 / 30)
    ((start, end),) = stream.damaged_intervals
    first_damaged_index = round(start * 30)
    assert frame_number - 4 <= first_damaged_index <= frame_number
    assert end == pytest.approx(50 / 30)
    assert indices == {i: i for i in range(90) if not first_damaged_index <= i < 50}
    assert read_timeline(path).damaged_intervals == [(start, end)]
    for span, expected in {
        (0, start): range(first_damaged_index),
        (end, None): range(50, 90),
    }.items():
        with VideoReader(path, *span) as reader:
            reader.verify()
            assert read_indices(reader.read(range(len(reader)))) == list(expected)
    for span in [(None, None), (0.5, 1.2), (1.5, 1.6), (1.6, 2)]:
        with pytest.raises(VideoError, match=r'loss\.ts: truncated or damaged from'):
            VideoReader(path, *span)


def test_truncated_program_stream_ends_with_damage(video, tmp_path):
    data, path = video('mpeg2.mpg').read_bytes(), tmp_path / 'truncated.mpg'
    path.write_bytes(data[: len(data) * 7 // 10 + 1])
    with pytest.raises(VideoError, match='truncated or damaged'):
        VideoReader(path)
    stream, indices = sample_stream(path, 0.1)
    assert [end for _, end in stream.damaged_intervals] == [pytest.approx(stream.end)]
    assert list(indices.values())[:15] == list(range(0, 45, 3))


def overwrite_packets(source, path, packet_indices):
    data = bytearray(source.read_bytes())
    with av.open(source) as container:
        packets = list(container.demux(video=0))
    for packet in (packets[packet_index] for packet_index in packet_indices):
        data[packet.pos : packet.pos + packet.size] = b'\xff' * packet.size
    path.write_bytes(data)
    return path


def test_rejected_packet_affects_only_its_gop(video, tmp_path):
    path = overwrite_packets(video('h264_bframes.mp4'), tmp_path / 'clip.mp4', [34])
    with VideoReader(path) as reader:
        with pytest.raises(VideoError, match=r'clip\.mp4: damaged video'):
            reader.read(range(90))
        assert read_indices(reader.read([3, 89])) == [3, 89]
    stream, indices = sample_stream(path, 1 / 30)
    assert stream.damaged_intervals == [pytest.approx((34 / 30, 50 / 30))]
    assert indices == {i: i for i in range(90) if not 34 <= i < 50}


def test_verify_decodes_every_frame(video, tmp_path):
    path = overwrite_packets(video('h264_bframes.mp4'), tmp_path / 'clip.mp4', [60])
    with VideoReader(path) as reader:
        assert read_indices(reader.read([0, 45, 89])) == [0, 45, 89]
        with pytest.raises(VideoError, match='damaged video'):
            reader.verify()


def test_sample_raises_without_decodable_frame(video, tmp_path):
    path = overwrite_packets(video('3_frames.mp4'), tmp_path / 'clip.mp4', range(3))
    with pytest.raises(VideoError, match='no frame can be decoded'):
        sample_stream(path, 0.1)


def test_open_rejects_large_backward_step_that_probe_misses(tmp_path, monkeypatch):
    monkeypatch.setattr('mmvp.video.demuxer._CLOCK_PROBE_COUNT', 1)
    path = tmp_path / 'reset.ts'
    path.write_bytes(VideoSpec(fps=1, frames=20).write(path).read_bytes() * 2)
    with pytest.raises(VideoError, match=r'step back from 19\.00 s to 0\.00 s'):
        VideoReader(path)


def test_sample_starts_after_damage_at_first_frame(tmp_path):
    path = VideoSpec(H264, 'noise=alls=20:allf=t').write(tmp_path / 'loss.ts')
    stream, indices = sample_stream(drop_ts_packet(path, 1), 1 / 30)
    assert stream.damaged_intervals == [pytest.approx((0, 25 / 30))]
    assert indices == {i: i for i in range(25, 90)}


def test_lost_pes_header_is_reported_as_damage(tmp_path):
    path = VideoSpec(HEVC, 'noise=alls=20:allf=t').write(tmp_path / 'loss.ts')
    data = path.read_bytes()
    with av.open(path) as container:
        offset = list(container.demux(video=0))[33].pos
    # The frame's remaining TS packets are appended to the previous PES packet.
    path.write_bytes(data[:offset] + data[offset + TS_PACKET_SIZE :])
    stream, indices = sample_stream(path, 1 / 30)
    ((start, end),) = stream.damaged_intervals
    assert 25 / 30 < start < 33 / 30 < end <= 50 / 30
    assert indices == {i: i for i in range(90) if not start <= i / 30 < end}
