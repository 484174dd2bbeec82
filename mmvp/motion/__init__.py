"""Optical flow, a motion descriptor and a background descriptor, using only OpenCV and NumPy."""

from mmvp.motion.descriptor import MOTION_DIM, describe_background, describe_flow, describe_motion
from mmvp.motion.flow import Flow, join_flows, measure_flow, measure_motion_energy, resize_for_flow

__all__ = [
    'MOTION_DIM',
    'Flow',
    'describe_background',
    'describe_flow',
    'describe_motion',
    'join_flows',
    'measure_flow',
    'measure_motion_energy',
    'resize_for_flow',
]
