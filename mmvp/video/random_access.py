"""Frame-exact random access to a video file: seek to the preceding keyframe, then decode."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from mmvp.video.demuxer import Demuxer
from mmvp.video.errors import UnreadableError
from mmvp.video.packets import MAX_REORDER_DEPTH, PacketInfo, decode_with_recovery, inspect_packets
from mmvp.video.timeline import Interval, Timeline


class _SeekPoint(NamedTuple):
    frame_index: int
    number: int  # The packet number of the keyframe.
    anchor: PacketInfo  # The last keyframe up to `number` with a seekable stored timestamp.


class RandomAccessDecoder:
    """Indexes the frames from `start` to `end` seconds, with a margin on each side."""

    def __init__(self, demuxer: Demuxer, start: float, end: float) -> None:
        self._demuxer = demuxer
        infos = list(self._inspect_span(start, end))
        self._is_ambiguous = any(info.is_ambiguous for info in infos)
        self._damaged_numbers = {info.number for info in infos if info.is_damaged}
        damaged_intervals: list[Interval] = []
        self._packet_numbers = self._find_display_order(infos, damaged_intervals)
        timestamps = np.sort([infos[number].time for number in self._packet_numbers])
        self.timeline = Timeline(timestamps, demuxer.fps, damaged_intervals)
        # A decoder can output a frame twice. Both outputs map to the first index.
        self._indices = {n: index for index, n in reversed(list(enumerate(self._packet_numbers)))}
        # Decoding can start at the first packet even if its frame is hidden.
        self._seek_points = [_SeekPoint(0, 0, info) for info in infos[:1]]
        for info in infos[1:]:
            if info.is_keyframe and info.number in self._indices:
                anchor = info if info.time == info.stored_time else self._seek_points[-1].anchor
                self._seek_points.append(
                    _SeekPoint(self._indices[info.number], info.number, anchor)
                )
        # The decoder state persists between reads, so that sequential reads decode no frame twice.
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._next_index: int | None = None
        self._requested_indices: set[int] = set()
        self._last_requested_index = 0
        self._skipped_indices: set[int] = set()

    def decode_frames(self, indices: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Yield the frames at increasing `indices` of the timeline."""
        indices = [self._indices[self._packet_numbers[index]] for index in indices]
        self._requested_indices, self._last_requested_index = set(indices), indices[-1]
        return map(self._decode_frame, indices)

    def convert_frame(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        return self._demuxer.converter.convert(frame)

    def _inspect_span(self, start: float, end: float) -> Iterator[PacketInfo]:
        # Start two keyframes back, because an open GOP references the preceding GOP.
        demuxer = self._demuxer
        keyframe = next(demuxer.demux_from(start), None) if start else None
        time = math.nextafter(demuxer.get_time(keyframe), -math.inf) if keyframe else -math.inf
        margin_count = 0
        for _, info in inspect_packets(demuxer, demuxer.demux_from(time)):
            margin_count = margin_count + 1 if info.time >= end else 0
            if margin_count > MAX_REORDER_DEPTH:
                return
            yield info

    def _find_display_order(
        self, infos: list[PacketInfo], damaged_intervals: list[Interval]
    ) -> list[int]:
        """Return the packet numbers in display order, and append to `damaged_intervals`.

        Frames are decoded only if the packet order is ambiguous.
        """
        packets: Iterator[av.Packet | None] = iter([None] * len(infos))
        if self._is_ambiguous:
            packets = self._demuxer.demux_from_keyframe(infos[0].stored_time, infos[0].size)
        elif not self._damaged_numbers:
            packets = iter(())
        items = ((packet, info, True) for info, packet in zip(infos, packets, strict=False))
        numbers = [
            frame.pts for frame in decode_with_recovery(self._demuxer, items, damaged_intervals)
        ]
        if self._is_ambiguous:
            return [number for number in numbers if number is not None]
        # Frames displayed before the first keyframe reference packets that were not read.
        visible_infos = (
            info for info in infos if info.time >= infos[0].time and not info.is_hidden
        )
        return [info.number for info in sorted(visible_infos, key=lambda info: info.time)]

    def _decode_frame(self, index: int) -> av.VideoFrame:
        points, next_index = self._seek_points, self._next_index
        point_index = bisect_right(points, index, key=lambda point: point.frame_index) - 1
        can_continue = (
            next_index is not None and points[point_index].frame_index <= next_index <= index
        )
        if not can_continue or index in self._skipped_indices:
            self._frames = self._decode_from(points[point_index])
        frame = self._advance_to(index)
        # With intra refresh, the frames after a keyframe are incomplete until the recovery point.
        fallback_points = points[max(point_index - 2, 0) : point_index]
        while frame is None and fallback_points:
            self._frames = self._decode_from(fallback_points.pop())
            frame = self._advance_to(index)
        if frame is None:
            time = self.timeline.timestamps[index]
            raise UnreadableError(f'the frame at {time:.2f} s cannot be decoded')
        return frame

    def _decode_from(self, point: _SeekPoint) -> Iterator[av.VideoFrame]:
        self._skipped_indices.clear()
        anchor = point.anchor
        packets = self._demuxer.demux_from_keyframe(anchor.stored_time, anchor.size)
        packets = islice(packets, point.number - anchor.number, None)
        for number, packet in enumerate(packets, point.number):
            if number in self._damaged_numbers:
                break
            yield from self._demuxer.decode(packet, number, self._should_decode(number))
        yield from self._demuxer.flush()

    def _should_decode(self, number: int) -> bool:
        """Return whether to decode a packet even if no other frame references it."""
        index = self._indices.get(number, -1)
        # The decoder runs ahead, and the next read may request those frames.
        if (
            self._is_ambiguous
            or index in self._requested_indices
            or index > self._last_requested_index
        ):
            return True
        self._skipped_indices.add(index)
        return False

    def _advance_to(self, index: int) -> av.VideoFrame | None:
        self._next_index = None  # The decoder state is unknown if decoding raises.
        for frame in self._frames:
            frame_index = -1 if frame.pts is None else self._indices.get(frame.pts, -1)
            if frame_index == index:
                self._next_index = index + 1
                return frame
            if frame_index > index:
                break
        return None
