import os

import cv2
import numpy as np
import pytest
from PIL import Image

from mmvp.errors import VideoError
from mmvp.video import IMAGE_SUFFIXES, VideoReader, frame_files
from tests.video.pattern import HEIGHT, WIDTH, draw_frame, measure_color_error, read_indices


def save_frame(path, index, scale=1):
    image = draw_frame(index).repeat(scale, 0).repeat(scale, 1)
    cv2.imencode(path.suffix, image[..., ::-1])[1].tofile(path)


@pytest.fixture
def directory(tmp_path):
    for index in range(12):
        save_frame(tmp_path / f'кадр {index}.PNG', index)
    return tmp_path


def test_read_returns_rgb_in_natural_sort_order(directory):
    reader = VideoReader(directory)
    frames = reader.read([11, 2, 10, 2])
    assert len(reader) == 12
    assert read_indices(frames) == [11, 2, 10, 2]
    assert measure_color_error(frames[0]) == 0


def test_reader_excludes_flow_hidden_and_non_image_files(tmp_path):
    for name in ['flow_x_00001.jpg', 'flow_y_00001.jpg', 'x_00001.jpg', 'y_00001.jpg', '._1.jpg']:
        save_frame(tmp_path / name, 99)
    (tmp_path / 'notes.txt').touch()
    save_frame(tmp_path / 'img_00001.jpg', 1)
    save_frame(tmp_path / 'img_00002.jpg', 2)
    reader = VideoReader(tmp_path)
    assert read_indices(reader.read(range(len(reader)))) == [1, 2]


def test_span_assumes_30_fps(directory):
    reader = VideoReader(directory, 0.1, 0.2)
    assert reader.fps == 30
    assert list(reader.timestamps) == [3 / 30, 4 / 30, 5 / 30]
    assert read_indices(reader.read([0, 2])) == [3, 5]


def test_read_resizes_to_first_image_size(directory):
    save_frame(directory / 'кадр 12.png', 12, scale=2)
    frames = VideoReader(directory).read([12])
    assert frames.shape == (1, HEIGHT, WIDTH, 3)
    assert read_indices(frames) == [12]


def test_open_rejects_directory_without_images(tmp_path):
    with pytest.raises(VideoError, match='no frame images'):
        VideoReader(tmp_path)


@pytest.mark.parametrize('content', [b'', b'not an image'])
def test_read_error_names_corrupt_image(directory, content):
    (directory / 'кадр 5.PNG').write_bytes(content)
    with pytest.raises(VideoError, match=r'кадр 5\.PNG is not a readable image'):
        VideoReader(directory).read([5])


@pytest.mark.parametrize('suffix', sorted(IMAGE_SUFFIXES))
def test_read_supports_image_format(tmp_path, suffix):
    save_frame(tmp_path / f'1{suffix}', 7)
    assert read_indices(VideoReader(tmp_path).read([0])) == [7]


def test_open_rejects_fifo_image_without_blocking(directory):
    os.mkfifo(directory / 'a.png')
    with pytest.raises(VideoError, match=r'a\.png is not a readable image'):
        VideoReader(directory)


@pytest.mark.parametrize(
    'stems',
    [
        [f't_{index / 4}' for index in range(48)],
        [f'{index / 4:g}s' for index in range(8)],
        [f'{index / 20:.2f}' for index in range(30)],
        [f'img.{index:04}' for index in range(12)],
        [f'img.{index}' for index in range(12)],
        [f'v1.2_{index:04}' for index in range(12)],
        [f'frame_{major}.{minor}' for major in (1, 2) for minor in range(1, 13)],
        [f'v1.10_t{index / 4}' for index in range(8)],
        ['2024.1.5', '2024.1.12', '2024.11.2'],
    ],
)
def test_frame_files_sorts_decimals_and_counters(tmp_path, stems):
    for stem in stems:
        (tmp_path / f'{stem}.png').touch()
    assert [path.stem for path in frame_files(tmp_path)] == stems


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
@pytest.mark.parametrize('bit_depth', [8, 10, 12, 16])
def test_16_bit_images_are_scaled_once_per_clip(tmp_path, suffix, bit_depth):
    bright_image = np.arange(256, dtype=np.uint16).reshape(16, 16)
    expected = np.array([bright_image // 8, bright_image, bright_image // 2])
    for index, image in enumerate(expected):
        cv2.imwrite(tmp_path / f'{index}{suffix}', image << (bit_depth - 8))
    assert np.array_equal(VideoReader(tmp_path).read([0, 1, 2])[..., 0], expected)
    assert np.array_equal(VideoReader(tmp_path, end=0.01).read([0])[0, ..., 0], expected[0])


@pytest.mark.parametrize('suffix', ['.tif', '.png', '.webp'])
def test_open_rejects_multi_page_images_by_name(tmp_path, suffix):
    first_page, *other_pages = (Image.fromarray(draw_frame(index)) for index in range(3))
    for stem in 'ab':
        first_page.save(tmp_path / f'{stem}{suffix}', save_all=True, append_images=other_pages)
    with pytest.raises(VideoError, match=f'multi-page .*: a{suffix}, b{suffix};'):
        VideoReader(tmp_path)


def test_verify_reads_every_image(directory):
    (directory / 'кадр 4.PNG').write_bytes(b'not an image')
    with pytest.raises(VideoError, match=r'кадр 4\.PNG is not a readable image'):
        VideoReader(directory).verify()
