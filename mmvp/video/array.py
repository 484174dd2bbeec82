"""The `VideoReader` interface for frames in memory."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmvp.errors import VideoError
from mmvp.video.errors import wrap_video_errors
from mmvp.video.frames import check_frame_size, downscale_frame


class ArrayReader:
    """Reads uint8 T x H x W x RGB frames as `VideoReader` reads a file."""

    fps = 30.0  # An array has no frame rate.

    def __init__(self, frames: ArrayLike) -> None:
        try:
            self._frames = np.asarray(frames)
        except ValueError as error:
            raise VideoError('the frames must all have one size') from error
        shape, dtype = self._frames.shape, self._frames.dtype
        if dtype != np.uint8 or len(shape) != 4 or shape[3] != 3 or 0 in shape:
            raise VideoError(f'frames must be uint8 T x H x W x RGB, not {dtype} {list(shape)}')
        with wrap_video_errors('the array'):
            check_frame_size(shape[2], shape[1])

    def __len__(self) -> int:
        return len(self._frames)

    def read(
        self, indices: Sequence[int] | NDArray[np.integer], short_side: int | None = None
    ) -> NDArray[np.uint8]:
        return np.stack([downscale_frame(self._frames[index], short_side) for index in indices])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """An array holds no resource to release."""
