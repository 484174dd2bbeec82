"""Sequential decoding of a video file, in constant memory."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator

import av
import numpy as np

from mmvp.video.demuxer import Demuxer
from mmvp.video.packets import MAX_REORDER_DEPTH, PacketInfo, decode_with_recovery, inspect_packets
from mmvp.video.timeline import MIN_GAP_SECONDS, Interval, find_gaps

# Returns whether a frame that is displayed from a start time to an end time is requested.
type FrameFilter = Callable[[float, float], bool]

_MAX_DECODER_DELAY = 1024  # The maximum number of packets between a packet and its frame.


class SequentialDecoder:
    """`end`, `gaps` and `damaged_intervals` are updated as decoding proceeds."""

    def __init__(self, demuxer: Demuxer) -> None:
        self._demuxer = demuxer
        self.fps, self.duration, self.end = demuxer.fps, demuxer.duration, 0.0
        self.convert_frame = demuxer.converter.convert
        self.gaps: list[Interval] = []
        self.damaged_intervals: list[Interval] = []
        self._pending_times: dict[int, float] = {}  # Maps packet numbers to requested frame times.
        self._is_ambiguous = False

    def iter_frames(self, is_requested: FrameFilter) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield (time, frame) for at least the first frame and the requested frames."""
        # Ambiguous packets can carry other frames' timestamps, so `times` is sorted separately.
        times: list[float] = []
        frames: deque[av.VideoFrame] = deque()
        packets = self._select_packets(is_requested)
        for frame in decode_with_recovery(self._demuxer, packets, self.damaged_intervals):
            if frame.pts in self._pending_times:
                time = self._pending_times.pop(frame.pts)
                self._record_missing_frames(time)
                heapq.heappush(times, time)
                frames.append(frame)
                if len(frames) > (MAX_REORDER_DEPTH if self._is_ambiguous else 0):
                    yield heapq.heappop(times), frames.popleft()
        self._record_missing_frames(self.end)
        while frames:
            yield heapq.heappop(times), frames.popleft()

    def _record_missing_frames(self, end: float) -> None:
        """Add a damaged interval for frames before `end` that the decoder silently dropped."""
        if not self._is_ambiguous:
            numbers = [number for number, time in self._pending_times.items() if time < end]
            recorded_end = self.damaged_intervals[-1][1] if self.damaged_intervals else -math.inf
            if times := [t for t in map(self._pending_times.pop, numbers) if t >= recorded_end]:
                self.damaged_intervals.append((min(times), end))

    def _select_packets(
        self, is_requested: FrameFilter
    ) -> Iterator[tuple[av.Packet | None, PacketInfo, bool]]:
        """Yield the items for `decode_with_recovery`."""
        packets = inspect_packets(self._demuxer, self._demuxer.demux_from())
        first_time, is_first = -math.inf, True
        for packet, info, window in _add_windows(packets):
            first_time = first_time if info.number else info.time
            self._is_ambiguous = self._is_ambiguous or any(p.is_ambiguous for p in window)
            if info.is_hidden or (info.time < first_time and not self._is_ambiguous):
                yield packet, info, False
                continue
            later_times = (p.time for p in window if p.time > info.time and not p.is_hidden)
            next_time = min(later_times, default=math.inf)
            self._record_frame_end(info, next_time, window)
            should_output = self._is_ambiguous or is_first or is_requested(info.time, next_time)
            is_first = False
            if should_output:
                self._pending_times[info.number] = info.time
            if self._is_ambiguous:
                self._pending_times.pop(info.number - _MAX_DECODER_DELAY, None)
            # No frame references a keyframe that is surrounded by keyframes.
            should_decode = should_output or not all(p.is_keyframe for p in window)
            yield packet if should_decode else None, info, should_output

    def _record_frame_end(self, info: PacketInfo, next_time: float, window: Iterable) -> None:
        end = info.time + info.duration if next_time == math.inf else next_time
        if end - info.time > MIN_GAP_SECONDS:
            gaps = find_gaps(np.unique([end, *(neighbor.time for neighbor in window)]))
            if gap := next((gap for gap in gaps if gap[1] == end), None):
                self.gaps += [gap] if next_time < math.inf else []
                end = gap[0]
        self.end = max(self.end, end)


def _add_windows(
    packets: Iterable[tuple[av.Packet, PacketInfo]],
) -> Iterator[tuple[av.Packet, PacketInfo, deque[PacketInfo]]]:
    """Add a sliding window around each packet that includes the next frame in display order."""
    radius = MAX_REORDER_DEPTH + 1
    queue: deque[tuple[av.Packet, PacketInfo]] = deque()
    window: deque[PacketInfo] = deque(maxlen=2 * radius + 1)
    for packet, info in packets:
        queue.append((packet, info))
        window.append(info)
        if len(queue) > radius:
            yield *queue.popleft(), window
    while queue:
        yield *queue.popleft(), window
