import pytest

from mmvp.video import VideoReader, write_video
from tests.video.pattern import COLOR_TOLERANCE, draw_frame, measure_color_error, read_indices


@pytest.mark.parametrize(('height', 'width', 'fps'), [(128, 192, 8), (127, 191, 29.97)])
def test_write_video_round_trips(tmp_path, height, width, fps):
    write_video(tmp_path / 'clip.mp4', (draw_frame(i)[:height, :width] for i in range(20)), fps)
    with VideoReader(tmp_path / 'clip.mp4') as reader:
        frames = reader.read(range(len(reader)))
    assert reader.fps == pytest.approx(fps)
    assert frames.shape == (20, height, width, 3)
    assert read_indices(frames) == list(range(20))
    assert measure_color_error(frames[0]) <= COLOR_TOLERANCE


@pytest.mark.parametrize(
    ('frame_count', 'fps', 'message'), [(0, 30, 'no frames'), (1, 0, 'positive')]
)
def test_write_video_rejects_invalid_arguments(tmp_path, frame_count, fps, message):
    with pytest.raises(ValueError, match=message):
        write_video(tmp_path / 'clip.mp4', [draw_frame(0)] * frame_count, fps)
    assert not list(tmp_path.iterdir())


def test_write_video_tags_hd_color_matrix(tmp_path):
    write_video(tmp_path / 'hd.mp4', [draw_frame(0).repeat(8, 0).repeat(8, 1)], 30)
    with VideoReader(tmp_path / 'hd.mp4') as reader:
        assert measure_color_error(reader.read([0])[0]) <= 4
