import numpy as np

from mmvp.errors import InputError
from mmvp.motion import (
    describe_background,
    describe_flow,
    measure_flow,
    measure_motion_energy,
    resize_for_flow,
)
from mmvp.transforms.base import FixedTransform, Results
from mmvp.transforms.exposure import correct_exposure


class MeasureMotion(FixedTransform):
    """Replaces the motion frames of `SampleWholeClip` by `motion`, `activity` and `background`."""

    uses_motion_frames = True

    def transform(self, results: Results) -> Results:
        view_frame_count = results['clip_len'] * results['num_clips']
        if len(results['imgs']) < view_frame_count + 2:
            raise InputError('MeasureMotion requires SampleWholeClip with motion_frames >= 2')
        frames = correct_exposure(resize_for_flow(results['imgs'][view_frame_count:]))
        flow = measure_flow(frames)
        results.update(
            imgs=results['imgs'][:view_frame_count],
            motion=describe_flow(flow),
            activity=np.array([measure_motion_energy(flow.foreground)], np.float32),
            background=describe_background(frames),
        )
        return results
