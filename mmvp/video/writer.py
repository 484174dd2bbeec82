"""H.264 encoding."""

import os
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from mmvp.video.frames import BT601


def write_video(
    path: str | os.PathLike[str], frames: Iterable[NDArray[np.uint8]], fps: float
) -> None:
    """Write uint8 H x W x RGB frames as H.264, in the container that the suffix selects."""
    if not fps > 0:
        raise ValueError(f'{path}: fps must be positive, not {fps}')
    video_frames = (av.VideoFrame.from_ndarray(frame, format='rgb24') for frame in frames)
    first_frame = next(video_frames, None)
    if first_frame is None:
        raise ValueError(f'{path}: no frames to write')

    with av.open(f'file:{Path(path).absolute()}', 'w') as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream('h264', rate, {'crf': '18', 'preset': 'veryfast'})
        codec = stream.codec_context
        codec.width, codec.height = first_frame.width, first_frame.height
        # Untagged HD would be decoded as BT.709, but the conversion from RGB uses BT.601.
        codec.colorspace, codec.color_range = BT601, ColorRange.MPEG
        # Every player supports 4:2:0, but it requires even dimensions.
        codec.pix_fmt = 'yuv444p' if codec.width % 2 or codec.height % 2 else 'yuv420p'
        for frame in chain([first_frame], video_frames, [None]):  # None flushes the encoder.
            container.mux(stream.encode(frame))
