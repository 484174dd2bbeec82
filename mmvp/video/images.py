"""A directory of images as a video."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from mmvp.video.container import IMAGE_SUFFIXES
from mmvp.video.errors import UnreadableError
from mmvp.video.frames import DECODER_LIMITS, MAX_PIXELS, check_frame_size
from mmvp.video.timeline import Interval, Timeline

# Matches hidden files, and the optical flow images that MMAction2 stores beside the frames.
_EXCLUDED_NAME = re.compile(r'\.|(flow_)?[xy]_\d+\.')
_NUMBER = re.compile(r'(\d+(?:\.\d+)*)')
_MAX_FILE_BYTES = 4 * MAX_PIXELS
_FORMATS = 'apng,bmp_pipe,jpeg_pipe,mjpeg,png_pipe,tiff_pipe,webp_pipe'
_MAX_BIT_DEPTH_SAMPLES = 256
_TIFF_SUBFILE_TYPE = 254


def frame_files(folder: Path) -> list[Path]:
    """Return the frame images directly in a directory, in natural sort order."""
    fields = {
        path: _NUMBER.split(path.stem.casefold())
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not _EXCLUDED_NAME.match(path.name)
    }
    # 0.25 precedes 0.5, but a field with a value like 1.10 or 1.2.3 holds separate counters.
    counter_columns = {
        column
        for values in fields.values()
        for column in range(1, len(values), 2)
        if re.search(r'\.\d+(0$|\.)', values[column])
    }

    def parse_field(column: int, value: str) -> object:
        if column in counter_columns:
            return [int(counter) for counter in value.split('.')]
        return Decimal(value) if column % 2 else value

    return sorted(fields, key=lambda p: ([parse_field(*f) for f in enumerate(fields[p])], p.name))


class ImageSequence:
    """Implements both decoder interfaces. A decoded frame is the image's index."""

    fps = 30.0  # Images have no frame rate.

    def __init__(self, directory: Path) -> None:
        self._paths = frame_files(directory)
        if not self._paths:
            raise UnreadableError('no frame images in this directory')
        self._height, self._width = self._read_image(0).shape[:2]
        self.duration = self.end = len(self._paths) / self.fps
        self.gaps: list[Interval] = []
        self.damaged_intervals: list[Interval] = []
        self.timeline = Timeline(np.arange(len(self._paths)) / self.fps, self.fps, [])

    def decode_frames(self, indices: Sequence[int]) -> Iterator[int]:
        return iter(indices)

    def iter_frames(self, is_requested: object) -> Iterator[tuple[float, int]]:
        return ((index / self.fps, index) for index in range(len(self._paths)))

    def convert_frame(self, index: int) -> NDArray[np.uint8]:
        image = self._read_image(index)
        if image.dtype == np.uint16:
            image = np.minimum(image >> (self._bit_depth - 8), 255).astype(np.uint8)
        image = cv2.resize(image, (self._width, self._height))
        return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8)

    @cached_property
    def _bit_depth(self) -> int:
        """The lowest of 8, 10, 12, 14 and 16 bits that holds the clip's maximum value."""
        indices = range(len(self._paths))[:: -(-len(self._paths) // _MAX_BIT_DEPTH_SAMPLES)]
        bit_count = max(int(self._read_image(index).max()) for index in indices).bit_length()
        return max(bit_count + bit_count % 2, 8)

    def _read_image(self, index: int) -> NDArray:
        if _has_multiple_frames(self._paths[index]):
            names = ', '.join(path.name for path in self._paths if _has_multiple_frames(path))
            raise UnreadableError(
                f'multi-page or animated images are not frames: {names}; '
                'convert each to a video, or to a directory with one image per frame'
            )
        return _decode_image(self._paths[index])


def _decode_image(path: Path) -> NDArray:
    """Return uint8 or uint16 H x W x BGR, in display orientation."""
    try:
        if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            raise UnreadableError(f'it must be a file of at most {_MAX_FILE_BYTES >> 20} MB')
        data = path.read_bytes()
        # A small file can hold a huge image, and OpenCV reports the size only after decoding.
        options = {**DECODER_LIMITS, 'skip_frame': 'all', 'format_whitelist': _FORMATS}
        with av.open(io.BytesIO(data), 'r', options=options) as container:
            codec = container.streams.video[0].codec_context
            check_frame_size(codec.width, codec.height)
        # Unlike imread, imdecode is independent of the file name's encoding.
        for flags in (cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH, cv2.IMREAD_COLOR):
            image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
            if image is not None and image.dtype in (np.uint8, np.uint16):
                return image
    except UnreadableError as error:
        raise UnreadableError(f'{path.name} is not a readable image: {error}') from error
    except (OSError, cv2.error, av.FFmpegError) as error:
        raise UnreadableError(f'{path.name} is not a readable image') from error
    raise UnreadableError(f'{path.name} is not a readable image')


def _has_multiple_frames(path: Path) -> bool:
    """Return whether `path` is an animated PNG or WebP, or a TIFF with a second full-size page."""
    if not path.is_file():
        return False
    with path.open('rb') as file:
        header = file.read(256)
        byte_order = {b'II*\0': '<', b'MM\0*': '>'}.get(header[:4])
        if byte_order is None:
            return bool(re.match(rb'(?s)\x89PNG.*\0\0\0\x08acTL|RIFF.{4}WEBPVP8X.{14}ANIM', header))
        try:
            file.seek(*struct.unpack_from(f'{byte_order}I', header, 4))
            file.seek(12 * struct.unpack(f'{byte_order}H', file.read(2))[0], io.SEEK_CUR)
            if not file.seek(*struct.unpack(f'{byte_order}I', file.read(4))):
                return False
            tag, value = struct.unpack(f'{byte_order}2xH6xI', file.read(14))
        except struct.error:
            return False
        return not (tag == _TIFF_SUBFILE_TYPE and value & 1)  # Bit 0 marks a thumbnail.
