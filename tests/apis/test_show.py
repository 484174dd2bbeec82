import numpy as np
import pytest
from PIL import Image

from mmvp.errors import InputError, VideoError
from mmvp.video import VideoReader, write_video
from tests.scenes import draw_clip


def test_show_writes_image_of_file_and_video_of_array(fitted, clips, tmp_path):
    fitted[0].show(next(clips.glob('test/*/*')), tmp_path / 'new' / 'clip.PNG')
    assert Image.open(tmp_path / 'new' / 'clip.PNG').format == 'PNG'

    frames = np.linspace(0, 255, 5).astype(np.uint8)[:, None, None, None].repeat(3, axis=-1)
    fitted[0].show(np.tile(frames, (1, 33, 33, 1)), tmp_path / 'clip.mp4')
    with VideoReader(tmp_path / 'clip.mp4') as reader:
        assert len(reader) / reader.fps == pytest.approx(4, rel=0.05)
        decoded_pixels = reader.read(range(len(reader)))[:, 400, 200, 0]
    np.testing.assert_allclose(decoded_pixels, frames[:, 0, 0, 0], atol=4)
    assert sorted(path.name for path in tmp_path.rglob('*.*')) == ['clip.PNG', 'clip.mp4']


@pytest.mark.parametrize('name', ['clip.gif', 'clip', 'directory.png'])
def test_invalid_output_path_is_rejected_before_reading(name, fitted, tmp_path):
    (tmp_path / 'directory.png').mkdir()
    with pytest.raises(InputError, match=r'ending in \.png or \.mp4'):
        fitted[0].show('missing.mp4', tmp_path / name)


def test_input_clip_is_never_overwritten(fitted, tmp_path):
    clip, link = tmp_path / 'clip.mp4', tmp_path / 'link.mp4'
    write_video(clip, draw_clip('slide', 0, frames=2), 25)
    link.symlink_to(clip)
    for video, output_path in [(clip, clip), (link, clip), (clip, tmp_path / 'a/../clip.mp4')]:
        with pytest.raises(InputError, match='the input clip'):
            fitted[0].show(video, output_path, overwrite=True)
    with pytest.raises(InputError, match="in the clip's frames"):
        fitted[0].show(tmp_path, tmp_path / '0001.png')


def test_unreadable_clip_keeps_previous_output(fitted, tmp_path):
    (tmp_path / 'bad.mp4').write_text('not a video')
    (tmp_path / 'clip.png').write_text('previous')
    with pytest.raises(VideoError, match=r'bad\.mp4'):
        fitted[0].show(tmp_path / 'bad.mp4', tmp_path / 'clip.png', overwrite=True)
    assert (tmp_path / 'clip.png').read_text() == 'previous'
