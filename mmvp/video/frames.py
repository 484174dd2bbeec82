"""Frame size limits, conversion to RGB in display orientation, and downscaling."""

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from mmvp.video.errors import UnreadableError

# These limits bound a clip's memory, before and after its short side is resized for a model.
MAX_PIXELS = 8192 * 8192
MAX_ASPECT_RATIO = 50
# FFmpeg rejects a frame above `max_pixels`, which includes row padding, before allocating it.
DECODER_LIMITS = {'max_pixels': str(MAX_PIXELS + MAX_PIXELS // 8)}
_SQUARE_PIXEL_TOLERANCE = 0.01  # A smaller deviation from 1 is encoder rounding.

# Matrix coefficients, as numbered by ITU-T H.273.
BT709, BT601, BT2020 = 1, 6, 9
_SUPPORTED_MATRICES = {BT709, 4, 5, BT601, 7, BT2020}
_WIDE_GAMUT_MATRICES = {10, 12, 13, 14, 15}  # Constant luminance, chroma-derived, ICtCp, IPT.
_COLOR_TAG_UNSPECIFIED = 2


def check_frame_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        size = f'{width} x {height}' if width * height else 'too large, or of unknown size'
        raise UnreadableError(f'its frames are {size}; the limit is {MAX_PIXELS:,} pixels')
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        raise UnreadableError(
            f'its frames are {width} x {height}; one side may be {MAX_ASPECT_RATIO} times the other'
        )


def downscale_frame(frame: np.ndarray, short_side: int | None) -> np.ndarray:
    """Area-downscale an H x W x 3 frame so that its shorter side is at most `short_side`."""
    if short_side is None or min(frame.shape[:2]) <= short_side:
        return frame
    scale = short_side / min(frame.shape[:2])
    size = [int(side * scale + 0.5) for side in frame.shape[1::-1]]
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)


class FrameConverter:
    """Converts frames to RGB with square pixels, at the stream's initial size and orientation."""

    def __init__(self, stream: av.VideoStream) -> None:
        pixel_aspect_ratio = float(stream.sample_aspect_ratio or 1)
        width, height = stream.codec_context.width, stream.codec_context.height
        is_hd = max(width, height) >= 1280 or min(width, height) > 576
        self._default_matrix = BT709 if is_hd else BT601
        if abs(pixel_aspect_ratio - 1) >= _SQUARE_PIXEL_TOLERANCE:
            width = round(width * pixel_aspect_ratio)
        check_frame_size(width, height)
        self._size = width, height
        self._reformatter = VideoReformatter()
        self._display_matrix: list[int] = []

    def convert(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        # swscale rejects several tags. Primaries and transfer functions are never converted.
        frame.color_primaries = frame.color_trc = _COLOR_TAG_UNSPECIFIED
        if frame.colorspace not in _SUPPORTED_MATRICES and not frame.format.is_rgb:
            is_wide_gamut = frame.colorspace in _WIDE_GAMUT_MATRICES
            frame.colorspace = BT2020 if is_wide_gamut else self._default_matrix
        # Use one thread, because data loader workers already run readers in parallel.
        rgb_frame = self._reformatter.reformat(frame, *self._size, 'rgb24', threads=1)
        rgb = np.asarray(rgb_frame.to_ndarray(), np.uint8)
        if not self._display_matrix:
            side_data = frame.side_data.get('DISPLAYMATRIX')
            matrix = bytes(side_data) if side_data else bytes(36)
            self._display_matrix = np.frombuffer(matrix, np.int32).tolist()
        # The matrix maps (x, y) to (ax + cy, bx + dy). All zeros act as the identity.
        a, b, _, c, d = self._display_matrix[:5]
        if abs(b) + abs(c) > abs(a) + abs(d):
            rgb, a, d = rgb.swapaxes(0, 1), c, b
        return rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
