import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmvp.transforms.decoding import VideoReaderDecode
from mmvp.transforms.sampling import SampleWholeClip
from mmvp.video.array import ArrayReader


@pytest.mark.parametrize(
    ('frame_count', 'options', 'expected'),
    [
        (80, dict(clip_len=4), [10, 30, 50, 70]),
        (80, dict(clip_len=2, num_clips=2), [10, 50, 30, 70]),
        (81, dict(clip_len=1, motion_frames=3), [40, 0, 40, 80]),
        (1, dict(clip_len=2, motion_frames=33), [0, 0, 0, 0]),
    ],
)
def test_sample_whole_clip_indices(frame_count, options, expected):
    results = SampleWholeClip(**options)(dict(total_frames=frame_count, start_index=0))
    assert results['frame_inds'].tolist() == expected


@pytest.mark.parametrize(
    ('size', 'expected'), [((1024, 512), (512, 256)), ((240, 320), (240, 320))]
)
def test_decode_downscales_only_large_frames(size, expected):
    reader = ArrayReader(np.zeros((1, *size, 3), np.uint8))
    results = dict(video_reader=reader, frame_inds=np.array([0]), start_index=0)
    assert VideoReaderDecode(short_side=256)(results)['img_shape'] == expected


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 400), st.integers(1, 32), st.integers(1, 5), st.integers(2, 40))
def test_views_sample_each_segment_and_motion_frames_span_clip(
    frame_count, clip_length, clip_count, motion_frame_count
):
    indices = SampleWholeClip(clip_length, clip_count, motion_frame_count)(
        dict(total_frames=frame_count, start_index=1)
    )
    views, motion_indices = np.split(indices['frame_inds'] - 1, [clip_count * clip_length])
    views, boundaries = (
        views.reshape(clip_count, clip_length),
        np.arange(clip_length + 1) * frame_count / clip_length,
    )
    assert ((boundaries[:-1] - 1 < views) & (views < boundaries[1:])).all()
    assert (motion_indices[0], motion_indices[-1]) == (0, frame_count - 1)
    assert len(set(motion_indices)) == min(frame_count, motion_frame_count)


def test_decoded_frames_share_no_memory():
    frames = np.zeros((1, 4, 4, 3), np.uint8)
    results = dict(video_reader=ArrayReader(frames), frame_inds=np.array([0, 0]), start_index=0)
    first_frame, second_frame = VideoReaderDecode()(results)['imgs']
    first_frame += 1  # Simulate an in-place MMAction2 transform.
    assert not second_frame.any()
    assert not frames.any()
