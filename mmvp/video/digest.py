"""A hash of the coded video data that is invariant to remuxing."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from mmvp.video.demuxer import Demuxer
from mmvp.video.errors import wrap_video_errors

# Muxers insert or remove the headers that precede these picture start codes.
_START_CODES = {'mpeg1video': b'\0\0\1\0', 'mpeg2video': b'\0\0\1\0', 'mpeg4': b'\0\0\1\xb6'}
_AV1_TEMPORAL_DELIMITER = b'\x12\0'


def compute_stream_digest(path: str | os.PathLike[str]) -> str:
    """Hash a file's coded frames without decoding. `ffmpeg -c copy` preserves the result."""
    digest = hashlib.sha256()
    with wrap_video_errors(path), closing(Demuxer(Path(path))) as demuxer:
        codec = demuxer.stream.codec_context
        for packet in demuxer.demux_from():
            data = bytes(packet)
            if codec.name in ('h264', 'hevc'):
                digest.update(b''.join(_extract_slices(data, codec.name, codec.extradata or b'')))
            elif codec.codec.canonical_name == 'av1':
                digest.update(data.removeprefix(_AV1_TEMPORAL_DELIMITER))
            else:
                digest.update(data[max(data.find(_START_CODES.get(codec.name, b'')), 0) :])
    return digest.hexdigest()


def _extract_slices(data: bytes, codec_name: str, extradata: bytes) -> Iterator[bytes]:
    """Yield the slice NAL units of a length-prefixed or Annex B packet, without zero padding."""
    length_index = 4 if codec_name == 'h264' else 21
    if extradata[:1] == b'\1' and len(extradata) > length_index:  # An avcC or hvcC record.
        units, end = [], 0
        while (start := end + (extradata[length_index] & 3) + 1) < len(data):
            end = start + int.from_bytes(data[end:start])
            units.append(data[start:end])
    else:
        units = data.split(b'\0\0\1')[1:]
    for unit in filter(None, units):
        if 1 <= unit[0] & 31 <= 5 if codec_name == 'h264' else unit[0] >> 1 < 32:
            yield unit.rstrip(b'\0')
