import numpy as np
import pytest

from mmvp.errors import InputError
from mmvp.transforms.decoding import VideoReaderDecode
from mmvp.video import VideoReader, VideoStream
from tests.video.pattern import read_indices
from tests.video.test_images import save_frame
from tests.video.video_specs import H264, MPEG4, VIDEOS, VideoSpec


def assert_matches_reader(path, interval):
    with VideoStream(path) as stream:
        times, frames = zip(*stream.sample(interval), strict=True)
    with VideoReader(path) as reader:
        ticks = np.arange(0, stream.end - 1e-6, interval)
        displayed_indices = np.maximum(np.searchsorted(reader.timestamps, ticks + 1e-6) - 1, 0)
        assert list(times) == list(reader.timestamps[displayed_indices])
        assert np.array_equal(frames, reader.read(displayed_indices))
        assert stream.fps == reader.fps
    return stream, reader.timestamps[-1]


@pytest.mark.parametrize('name', VIDEOS)
@pytest.mark.parametrize('interval', [0.03, 0.23])
def test_sample_matches_reader(video, name, interval):
    stream, last_timestamp = assert_matches_reader(video(name), interval)
    final_fps = 6 if name == 'variable_rate.mp4' else VIDEOS[name].fps
    assert stream.end == pytest.approx(last_timestamp + 1 / final_fps, abs=2e-3)


@pytest.mark.parametrize(
    ('name', 'spec'),
    [
        ('refresh.mp4', VideoSpec(f'{H264} -x264-params intra-refresh=1')),
        ('intra.mp4', VideoSpec(f'{H264} -g 1')),
        ('deep.mp4', VideoSpec(f'{H264} -bf 16')),
        ('packed.avi', VideoSpec('-c:v libxvid -q:v 3 -bf 2')),
        ('dropped.avi', VideoSpec(f'{MPEG4} -fps_mode vfr', "select='not(between(n,50,62))'")),
    ],
)
def test_sample_matches_reader_for_rare_gop_structures(tmp_path, name, spec):
    assert_matches_reader(spec.write(tmp_path / name), 0.1)


@pytest.mark.parametrize('name', ['Surfing/v_Surfing_g03_c01.avi', 'Diving/v_Diving_g03_c03.avi'])
def test_sample_matches_reader_for_real_packed_and_dropped_frames(shared_data, name):
    assert_matches_reader(shared_data / 'ucf14/test' / name, 0.2)


def test_sample_tolerates_floating_point_rounding(video):
    with VideoStream(video('h264_bframes.mp4')) as stream:
        assert stream.duration == 3
        assert read_indices(frame for _, frame in stream.sample(0.7 / 7)) == list(range(0, 90, 3))
    assert stream.end == pytest.approx(3)


def test_sample_reuses_array_for_repeated_frame(video):
    with VideoStream(video('variable_rate.mp4')) as stream:
        frames = [frame for _, frame in stream.sample(1 / 30)]
    assert read_indices(frames[44:51]) == [44, 45, 45, 45, 45, 45, 46]
    assert frames[45] is frames[49]


def test_sample_downscales_like_pipeline(video):
    path = video('rotated_90.mp4')
    results = dict(video_reader=VideoReader(path), frame_inds=np.array([0, 60]), start_index=0)
    with VideoStream(path) as stream:
        frames = [frame for _, frame in stream.sample(2, short_side=50)]
    assert frames[0].shape == (50, 75, 3)
    assert np.array_equal(frames, VideoReaderDecode(50)(results)['imgs'])


@pytest.mark.parametrize(
    ('name', 'max_decoded_count'), [('h264_bframes.mp4', 55), ('mjpeg.avi', 4)]
)
def test_sample_skips_non_reference_frames(video, decode_log, name, max_decoded_count):
    with VideoStream(video(name)) as stream:
        assert read_indices(frame for _, frame in stream.sample(1.1)) == [0, 33, 66]
    assert len(decode_log.decoded) <= max_decoded_count
    assert len(decode_log.converted) == 3


def test_sample_reads_image_directory(tmp_path):
    for index in range(12):
        save_frame(tmp_path / f'{index}.png', index)
    stream, _ = assert_matches_reader(tmp_path, 0.1)
    assert stream.duration == stream.end == 0.4


@pytest.mark.parametrize('interval', [0, -1, np.nan, np.inf])
def test_sample_rejects_invalid_interval(video, interval):
    with VideoStream(video('3_frames.mp4')) as stream, pytest.raises(InputError, match='interval'):
        stream.sample(interval)


def test_sample_raises_on_reuse_and_after_close(video):
    with VideoStream(video('h264_bframes.mp4')) as stream:
        frames = stream.sample(1)
        next(frames)
        with pytest.raises(ValueError, match='only once'):
            stream.sample(1)
    with pytest.raises(ValueError, match='closed'):
        next(frames)
