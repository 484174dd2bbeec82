"""Color tags and display matrices, and their combinations with codecs and containers."""

import struct

import av
import numpy as np
import pytest

from mmvp.video import VideoReader, VideoStream
from mmvp.video.frames import FrameConverter
from tests.video.pattern import COLOR_TOLERANCE, HEIGHT, WIDTH, measure_color_error
from tests.video.video_specs import H264, HEVC, MPEG4, VP9, VideoSpec, run_ffmpeg

# Maps the 2 x 2 part of a display matrix to the equivalent transform of T x H x W x 3 frames.
ORIENTATIONS = {
    (1, 0, 0, 1): lambda clip: clip,
    (-1, 0, 0, 1): lambda clip: clip[:, :, ::-1],
    (1, 0, 0, -1): lambda clip: clip[:, ::-1],
    (-1, 0, 0, -1): lambda clip: clip[:, ::-1, ::-1],
    (0, 1, 1, 0): lambda clip: clip.swapaxes(1, 2),
    (0, 1, -1, 0): lambda clip: np.rot90(clip, -1, (1, 2)),
    (0, -1, 1, 0): lambda clip: np.rot90(clip, 1, (1, 2)),
    (0, -1, -1, 0): lambda clip: clip.swapaxes(1, 2)[:, ::-1, ::-1],
    (0, 0, 0, 0): lambda clip: clip,
}
# Maps H.273 matrix coefficients to the nearest matrix that swscale supports at standard definition.
NEAREST_MATRICES = {1: 1, 2: 6, 5: 5, 6: 6, 8: 6, 9: 9, 10: 9, 14: 9}


def set_display_matrix(source, path, matrix):
    data = bytearray(source.read_bytes())
    offset, (a, b, c, d) = data.rindex(b'tkhd') + 44, matrix
    data[offset : offset + 20] = struct.pack('>5i', *(value << 16 for value in (a, b, 0, c, d)))
    path.write_bytes(data)
    return path


def read_all_frames(path):
    with VideoReader(path) as reader:
        return reader.read(range(len(reader)))


def decode_sequentially(path, matrix):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    for frame in frames:
        frame.colorspace = matrix
    return np.array([frame.to_ndarray(format='rgb24') for frame in frames])


@pytest.mark.parametrize('name', ['3_frames.mp4', 'non_square_pixels.mp4'])
@pytest.mark.parametrize('matrix', ORIENTATIONS)
def test_read_applies_display_matrix(video, tmp_path, name, matrix):
    path = set_display_matrix(video(name), tmp_path / name, matrix)
    expected = ORIENTATIONS[matrix](read_all_frames(video(name)))
    assert np.array_equal(read_all_frames(path), expected)
    with VideoStream(path) as stream:
        assert np.array_equal(next(stream.sample(1))[1], expected[0])


@pytest.mark.parametrize('matrix', list(ORIENTATIONS)[:8])
def test_orientation_matches_ffmpeg(video, tmp_path, matrix):
    path = set_display_matrix(video('3_frames.mp4'), tmp_path / 'oriented.mp4', matrix)
    run_ffmpeg('-i', path, tmp_path / '%d.png')
    assert np.abs(read_all_frames(path).astype(int) - read_all_frames(tmp_path)).mean() < 2


@pytest.mark.parametrize('tag', ['colorspace', 'color_primaries', 'color_trc'])
def test_convert_accepts_every_tag_value(video, tag):
    with av.open(video('3_frames.mp4')) as container:
        frame = next(container.decode(video=0))
        converter = FrameConverter(container.streams.video[0])
    for value in [*range(24), 255]:
        setattr(frame, tag, value)
        # The content is BT.601, so another matrix shifts its colors.
        assert measure_color_error(converter.convert(frame)) <= (30 if tag == 'colorspace' else 5)


@pytest.mark.parametrize(('matrix', 'nearest_matrix'), NEAREST_MATRICES.items())
def test_read_uses_nearest_supported_matrix(video, tmp_path, matrix, nearest_matrix):
    source, path = video('3_frames.mp4'), tmp_path / 'tagged.mp4'
    tags = f'matrix_coefficients={matrix}:colour_primaries=9:transfer_characteristics=18'
    run_ffmpeg('-i', source, '-c', 'copy', '-bsf:v', f'h264_metadata={tags}', path)
    assert np.array_equal(read_all_frames(path), decode_sequentially(source, nearest_matrix))


@pytest.mark.parametrize(
    ('size', 'matrix'),
    [('1280:720', 'bt709'), ('720:1280', 'bt709'), ('720:576', 'bt601'), ('480:640', 'bt601')],
)
def test_untagged_matrix_depends_on_resolution(tmp_path, size, matrix):
    filters = f'scale={size}:out_color_matrix={matrix},setsar=1,setparams=colorspace=unknown'
    path = VideoSpec(filters=filters, frames=1).write(tmp_path / 'untagged.mp4')
    with av.open(path) as container:
        assert next(container.decode(video=0)).colorspace == 2
    assert measure_color_error(read_all_frames(path)[0]) <= COLOR_TOLERANCE


@pytest.mark.parametrize('seed', range(30))
def test_random_reads_match_sequential_decoding(tmp_path, seed):
    rng = np.random.default_rng(seed)
    options, suffixes = [
        (H264, ['.mp4', '.mov', '.mkv', '.ts', '.avi', '.flv']),
        (HEVC, ['.mp4', '.mkv', '.ts']),
        (MPEG4, ['.avi', '.mkv', '.ts']),
        ('-c:v mpeg2video -q:v 3', ['.mov', '.mkv', '.ts', '.mpg']),
        (VP9, ['.mp4', '.webm']),
    ][seed % 5]
    b_frame_count = rng.integers(4)
    options += f':bframes={b_frame_count}' if options == HEVC else f' -bf {b_frame_count}'
    options += f' -colorspace {rng.choice([1, 2, 5, 9] if options.startswith(VP9) else [1, 2, 6])}'
    path = VideoSpec(options, frames=60).write(tmp_path / f'clip{rng.choice(suffixes)}')
    if seed % 5 < 2 and path.suffix != '.avi':
        codec_name = 'hevc' if seed % 5 else 'h264'
        tags = f'{codec_name}_metadata=matrix_coefficients={rng.choice(list(NEAREST_MATRICES))}'
        run_ffmpeg('-i', path, '-c', 'copy', '-bsf:v', tags, path := path.with_stem('tagged'))
    with av.open(path) as container:
        matrix = next(container.decode(video=0)).colorspace
    expected = decode_sequentially(path, NEAREST_MATRICES[matrix])
    assert expected.shape == (60, HEIGHT, WIDTH, 3)
    if path.suffix in ('.mp4', '.mov'):
        orientation = list(ORIENTATIONS)[rng.integers(len(ORIENTATIONS))]
        set_display_matrix(path, path, orientation)
        expected = ORIENTATIONS[orientation](expected)

    with VideoReader(path) as reader:
        assert np.array_equal(reader.read(range(len(reader))), expected)
    times = [*reader.timestamps, None]
    for _ in range(4):
        start_index, stop_index = np.sort(rng.choice(61, 2, replace=False))
        with VideoReader(path, times[start_index], times[stop_index]) as reader:
            assert len(reader) == stop_index - start_index
            for indices in rng.integers(len(reader), size=(3, 5)):
                assert np.array_equal(reader.read(indices), expected[start_index + indices])
