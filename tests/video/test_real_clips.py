import av
import numpy as np
import pytest

from mmvp.video import VideoReader


@pytest.mark.parametrize(
    'name',
    [
        'ucf14/test/PullUps/v_PullUps_g03_c02.avi',
        'ucf14/test/Diving/v_Diving_g03_c03.avi',  # One packet has the size of an N-VOP.
        'ucf14/test/Surfing/v_Surfing_g03_c01.avi',  # The B-frames are packed.
        'ucf14/test/SkyDiving/v_SkyDiving_g03_c01.avi',  # The pixels are nearly square.
        'arid6/test/Jump/24.mp4',
        'regressions/delayed_b_frames.avi',
    ],
)
def test_seeking_matches_sequential_decoding(shared_data, name):
    with av.open(shared_data / name) as container:
        expected = [frame.to_ndarray(format='rgb24') for frame in container.decode(video=0)]
    with VideoReader(shared_data / name) as reader:
        assert len(reader) == len(expected)
        for index in range(len(reader))[::-3]:
            assert np.array_equal(reader.read([index])[0], expected[index]), index
