import subprocess
import sys

import av
import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mmvp.video import VIDEO_SUFFIXES, VideoReader, VideoStream
from tests.video.pattern import COLOR_TOLERANCE, HEIGHT, WIDTH, measure_color_error, read_indices
from tests.video.video_specs import H264, MPEG4, RARE_VIDEOS, VIDEOS, VideoSpec, run_ffmpeg


@pytest.mark.parametrize('name', VIDEOS)
def test_read_is_frame_exact_in_both_directions(video, name):
    expected = VIDEOS[name]
    with VideoReader(video(name)) as reader:
        frames = reader.read(range(len(reader)))
        reverse_order = [reader.read([index])[0] for index in range(len(reader))[::-4]]
    assert reader.path.suffix.lower() in VIDEO_SUFFIXES
    assert frames.dtype == np.uint8
    assert frames.shape == (len(expected.visible_indices), *expected.size, 3)
    assert read_indices(frames) == expected.visible_indices
    assert measure_color_error(frames[0], expected.patches) <= COLOR_TOLERANCE
    assert np.array_equal(reverse_order, frames[::-4])


@pytest.mark.parametrize('name', [name for name in VIDEOS if name != 'variable_rate.mp4'])
def test_timestamps_match_frame_rate(video, name):
    fps = VIDEOS[name].fps
    with VideoReader(video(name)) as reader:
        assert reader.fps == pytest.approx(fps, rel=0.01)
        assert reader.timestamps == pytest.approx(np.arange(len(reader)) / fps, abs=1e-3)


@pytest.mark.parametrize('name', RARE_VIDEOS)
def test_read_supports_rare_codecs_and_4k(video, name):
    expected = RARE_VIDEOS[name]
    interval = 2.02 / expected.fps  # The extra 0.02 frames allow for timestamp rounding.
    with VideoReader(video(name)) as reader, VideoStream(video(name)) as stream:
        assert len(reader) == expected.frames
        frames = reader.read(expected.visible_indices[::2], short_side=128)
        assert read_indices(reader.read([1])) == [1]
        assert np.array_equal([frame for _, frame in stream.sample(interval, 128)], frames)
    assert reader.path.suffix in VIDEO_SUFFIXES
    assert read_indices(frames) == expected.visible_indices[::2]
    assert measure_color_error(frames[0]) <= COLOR_TOLERANCE


def test_timestamps_preserve_variable_frame_rate(video):
    with VideoReader(video('variable_rate.mp4')) as reader:
        assert reader.timestamps[[44, 45, 46, 89]] * 30 == pytest.approx([44, 45, 50, 265])


@seed(0)
@settings(max_examples=120, deadline=None, database=None)
@given(data=st.data(), name=st.sampled_from(list(VIDEOS)))
def test_random_reads_of_random_span_return_requested_frames(video, data, name):
    visible_indices = VIDEOS[name].visible_indices
    start_index = data.draw(st.integers(0, len(visible_indices) - 1))
    stop_index = data.draw(st.integers(start_index + 1, len(visible_indices)))
    reads_strategy = st.lists(
        st.lists(st.integers(0, stop_index - start_index - 1), max_size=6), min_size=1, max_size=4
    )
    with VideoReader(video(name)) as full_reader:
        times = [*full_reader.timestamps, None]
    with VideoReader(video(name), times[start_index], times[stop_index]) as reader:
        assert list(reader.timestamps) == times[start_index:stop_index]
        for indices in data.draw(reads_strategy):
            assert read_indices(reader.read(indices)) == [
                visible_indices[start_index + i] for i in indices
            ]


def test_read_falls_back_to_earlier_keyframe_for_intra_refresh(tmp_path):
    path = VideoSpec(f'{H264} -x264-params intra-refresh=1').write(tmp_path / 'stream.mp4')
    with VideoReader(path) as reader:
        assert read_indices(reader.read([index])[0] for index in (80, 55, 30)) == [80, 55, 30]


def test_read_is_exact_for_packed_b_frames_after_seek(tmp_path):
    path = VideoSpec('-c:v libxvid -q:v 3 -bf 2').write(tmp_path / 'packed.avi')
    with VideoReader(path) as reader:
        reverse_order = list(range(len(reader)))[::-1]
        assert len(reader) >= 88  # The encoder drops trailing B-frames.
        assert read_indices(reader.read([index])[0] for index in reverse_order) == reverse_order


def test_timestamps_skip_dropped_frames(tmp_path):
    spec = VideoSpec(f'{MPEG4} -fps_mode vfr', "select='not(between(n,10,12))'")
    with VideoReader(spec.write(tmp_path / 'dropped.avi')) as reader:
        assert len(reader) == 87
        assert read_indices(reader.read([9, 10, 86])) == [9, 13, 89]
        assert reader.timestamps[10] == pytest.approx(13 / 30)


def test_read_keeps_initial_size_after_resolution_change(tmp_path):
    VideoSpec(frames=30).write(tmp_path / 'a.ts')
    VideoSpec(filters='scale=384:256', frames=30).write(tmp_path / 'b.ts')
    (tmp_path / 'parts.txt').write_text('file a.ts\nfile b.ts\n')
    run_ffmpeg('-f', 'concat', '-i', tmp_path / 'parts.txt', '-c', 'copy', tmp_path / 'joined.mkv')
    with VideoReader(tmp_path / 'joined.mkv') as reader:
        frames = np.concatenate([reader.read([50]), reader.read([5, 29, 30])])
    assert frames.shape == (4, HEIGHT, WIDTH, 3)
    assert read_indices(frames) == [20, 5, 29, 0]
    with VideoStream(tmp_path / 'joined.mkv') as stream:
        frames = np.array([frame for _, frame in stream.sample(0.5)])
    assert frames.shape == (4, HEIGHT, WIDTH, 3)
    assert read_indices(frames) == [0, 15, 0, 15]


def test_read_decodes_from_keyframe_and_converts_only_requested_frames(video, decode_log):
    with VideoReader(video('xvid.avi')) as reader:  # The keyframe interval is 25 frames.
        reader.read([78, 3, 3, 1])
        reader.read([80])
    assert decode_log.decoded == [*range(4), *range(75, 81)]
    assert decode_log.converted == [1, 3, 78, 80]


@pytest.mark.parametrize('name', ['h264_bframes.mp4', 'hevc_10bit.MOV'])
def test_read_skips_non_reference_frames(video, decode_log, name):
    with VideoReader(video(name)) as reader:
        assert read_indices(reader.read([1, 21])) == [1, 21]
        assert len(decode_log.decoded) <= 14
        assert read_indices(reader.read([22, 23])) == [22, 23]
        assert len(decode_log.decoded) <= 16


def test_sequential_reads_decode_each_frame_once(video, decode_log):
    with VideoReader(video('h264_bframes.mp4')) as reader:
        assert read_indices(reader.read([index])[0] for index in range(90)) == list(range(90))
    assert sorted(decode_log.decoded) == list(range(90))


@pytest.mark.parametrize('name', VIDEOS)
def test_strided_read_matches_full_read(video, name):
    with VideoReader(video(name)) as reader:
        frames = reader.read(range(len(reader)))
        for stride in (3, 7):
            assert np.array_equal(reader.read(range(0, len(reader), stride)), frames[::stride])


@pytest.fixture
def reader(video):
    with VideoReader(video('h264_bframes.mp4')) as reader:
        yield reader


def test_read_accepts_array_and_empty_indices(reader):
    assert read_indices(reader.read(np.array([7, 2, 7], np.uint8))) == [7, 2, 7]
    assert reader.read([]).shape == (0, HEIGHT, WIDTH, 3)


@pytest.mark.parametrize('index', [-1, 90])
def test_read_rejects_index_out_of_range(reader, index):
    with pytest.raises(IndexError, match=f'no frame {index} among its 90'):
        reader.read([0, index])


@pytest.mark.parametrize('indices', [[1.5], [[1]], [True], 3])
def test_read_rejects_invalid_index_type(reader, indices):
    with pytest.raises(TypeError, match='flat list of integers'):
        reader.read(indices)


def test_read_raises_after_close(reader):
    reader.close()
    with pytest.raises(ValueError, match='closed'):
        reader.read([0])


def test_import_loads_no_model_library(pytestconfig):
    code = 'import sys, mmvp.video; print(*sys.modules)'
    output = subprocess.check_output([sys.executable, '-c', code], cwd=pytestconfig.rootpath)
    assert not {'torch', 'mmengine', 'mmcv', 'mmaction'} & set(output.decode().split())


@pytest.mark.parametrize('encoder', ['mpeg4', 'libxvid'])
def test_read_matches_sequential_decoding_if_b_frames_start_late(tmp_path, encoder):
    for b_frame_count in (0, 2):
        spec = VideoSpec(f'-c:v {encoder} -q:v 3 -bf {b_frame_count}', frames=30)
        spec.write(tmp_path / f'{b_frame_count}.avi')
    (tmp_path / 'parts.txt').write_text('file 0.avi\nfile 2.avi\n')
    path = tmp_path / 'delayed.avi'
    run_ffmpeg('-f', 'concat', '-i', tmp_path / 'parts.txt', '-c', 'copy', path)
    with av.open(path) as container:
        assert not container.streams.video[0].codec_context.has_b_frames
        expected = [frame.to_ndarray(format='rgb24') for frame in container.decode(video=0)]
    with VideoReader(path) as reader:
        assert np.array_equal(reader.read(range(len(reader))), expected)
        for index in range(len(reader))[::-1]:
            assert np.array_equal(reader.read([index])[0], expected[index]), index
