"""Detects truncated files, which FFmpeg reads as shorter videos without an error.

Byte sizes are compared, because valid files often declare wrong frame counts and durations.
"""

import math
import os
import struct
from pathlib import Path
from typing import BinaryIO
from uuid import UUID

import av

from mmvp.video.errors import UnreadableError

_HEADER_BYTES = 2**16
_FLV_FILE_SIZE = b'\x00\x08filesize\x00'
_MXF_HEADER_PARTITION = bytes.fromhex('060e2b34020501010d0102010102')
_MATROSKA_SEGMENT = 0x18538067
_RIFF_SIZE_UNKNOWN = 0xFFFFFFFF
_RIFF_TOLERANCE_BYTES = 8  # Some muxers include the chunk header in the chunk size.
_ASF_FILE_PROPERTIES = UUID('8cabdca1-a947-11cf-8ee4-00c00c205365').bytes_le
_ASF_BROADCAST = 1  # The flag of a live recording, whose size is not valid.
# Maps the packet stride to the packet length from the sync byte. M2TS has a 4-byte prefix.
_TS_PACKET_SIZES = {188: 188, 192: 188, 204: 204}
_TS_SYNC, _TS_SYNC_COUNT = b'G', 5


def check_not_truncated(path: Path, stream: av.VideoStream) -> None:
    size = path.stat().st_size
    with path.open('rb') as file:
        declared_size = _read_declared_size(file, stream)
    if size < declared_size:
        raise UnreadableError(f'truncated: it has {size:,} bytes of at least {declared_size:,}')


def _read_declared_size(file: BinaryIO, stream: av.VideoStream) -> int:
    """Return the file size that the header declares, or 0 if it declares none."""
    match stream.container.format.name.split(',')[0]:
        case 'mov' if samples := stream.index_entries:
            last_sample = samples[len(samples) - 1]
            return last_sample.pos + last_sample.size
        case 'matroska':
            return _read_matroska_size(file)
        case 'avi':
            return _read_riff_size(file)
        case 'asf':
            return _read_asf_size(file)
        case 'flv':
            return _read_flv_size(file)
        case 'mxf':
            return _read_mxf_size(file)
        case 'mpegts':
            return _infer_mpegts_size(file)
    return 0


def _read_matroska_size(file: BinaryIO) -> int:
    """Return the end offset of the segment or, in a live recording, of its last element."""
    end, file_size = 0, os.fstat(file.fileno()).st_size
    while (element := _read_vint(file)) is not None and (size := _read_vint(file)) is not None:
        # A size of all 1 bits means unknown, and the element's children follow.
        is_known = size & (size + 1)
        end = file.tell() + (size ^ (1 << size.bit_length() - 1) if is_known else 0)
        if end > file_size or (is_known and element == _MATROSKA_SEGMENT):
            break
        file.seek(end)
    return end


def _read_vint(file: BinaryIO) -> int | None:
    """Return an EBML variable-length integer with its marker bit, or None if it is invalid."""
    first_byte = int.from_bytes(file.read(1), 'big')
    if not first_byte:
        return None
    extra_byte_count = 8 - first_byte.bit_length()
    return first_byte << 8 * extra_byte_count | int.from_bytes(file.read(extra_byte_count), 'big')


def _infer_mpegts_size(file: BinaryIO) -> int:
    """Round the file size up to a whole packet, located by the trailing sync bytes."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - (_TS_SYNC_COUNT + 1) * max(_TS_PACKET_SIZES), 0))
    reversed_tail = file.read()[::-1]
    missing_byte_counts = (
        length - 1 - sync_offset
        for stride, length in _TS_PACKET_SIZES.items()
        for sync_offset in range(stride)
        if reversed_tail[sync_offset::stride].startswith(_TS_SYNC * _TS_SYNC_COUNT)
    )
    return size + min(missing_byte_counts, default=0)


def _read_asf_size(file: BinaryIO) -> int:
    properties = _read_header_after(file, _ASF_FILE_PROPERTIES)
    if int.from_bytes(properties[72:76], 'little') & _ASF_BROADCAST:
        return 0
    return int.from_bytes(properties[24:32], 'little')


def _read_flv_size(file: BinaryIO) -> int:
    (size,) = struct.unpack('>d', _read_header_after(file, _FLV_FILE_SIZE)[:8].ljust(8, b'\0'))
    return int(size) if math.isfinite(size) else 0


def _read_mxf_size(file: BinaryIO) -> int:
    """Return the footer partition offset from the header partition pack."""
    pack = _read_header_after(file, _MXF_HEADER_PARTITION)[2:]
    start = 1 + (pack[0] & 0x7F if pack[:1] > b'\x7f' else 0)  # Skip the BER length.
    return int.from_bytes(pack[start + 24 : start + 32], 'big')


def _read_header_after(file: BinaryIO, marker: bytes) -> bytes:
    """Return the header bytes after `marker`, or no bytes if it is absent."""
    return file.read(_HEADER_BYTES).partition(marker)[2]


def _read_riff_size(file: BinaryIO) -> int:
    end = 0
    while file.read(4) == b'RIFF':  # A large AVI has one RIFF chunk per gigabyte.
        size = int.from_bytes(file.read(4), 'little')
        if size == _RIFF_SIZE_UNKNOWN:
            return 0
        end = file.seek(file.tell() + size)
    return end - _RIFF_TOLERANCE_BYTES
