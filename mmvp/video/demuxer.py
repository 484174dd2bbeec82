"""Packet-level access to a file's video stream: header, seeking and decoding."""

import math
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain, dropwhile, islice
from pathlib import Path

import av
import numpy as np

from mmvp.video.container import open_container, select_video_stream
from mmvp.video.errors import UnreadableError
from mmvp.video.frames import FrameConverter
from mmvp.video.timeline import find_gaps
from mmvp.video.truncation import check_not_truncated

_FORMATS_WITHOUT_PTS = ('avi', 'asf')  # FFmpeg synthesizes their presentation timestamps.
_FORMATS_WITHOUT_INDEX = ('mpeg', 'mpegts')  # Seeking is a binary search on timestamps.
_MAX_NVOP_BYTES = 19  # FFmpeg's MPEG-4 decoder uses the same limit.
_MAX_CODEC_DELAY_SECONDS = 0.25
_HVCC_LAYER_COUNT_OFFSET = 21
_MILLISECOND_RATE = 1000  # FFmpeg reports the time base as the rate if none is declared.
_RATE_TOLERANCE = 0.01
_RATE_PROBE_PACKETS = 1000
_CLOCK_PROBE_COUNT = 32
MAX_OVERLAP_SECONDS = 0.5  # A larger backward step in the timestamps is a clock reset.


class Demuxer:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._open_container()
        try:
            self._read_header()
            check_not_truncated(path, self.stream)
            self.converter = FrameConverter(self.stream)
            self.fps = self._estimate_fps()
        except BaseException:
            self.close()
            raise

    def _read_header(self) -> None:
        stream, container, time_base = self.stream, self._container, self.stream.time_base
        if not time_base:
            raise UnreadableError('its video stream has no time base')
        self._time_base, self._format_name = time_base, container.format.name
        self._numerator, self._denominator = time_base.numerator, time_base.denominator
        self.stores_pts = self._format_name not in _FORMATS_WITHOUT_PTS
        self.has_b_frames = stream.codec_context.has_b_frames
        self._can_skip = _can_skip_unreferenced(stream.codec_context)
        self._origin = stream.start_time or 0
        if stream.start_time and container.start_time is not None:
            audio_lead = float(self._origin * time_base) - container.start_time / av.time_base
            if audio_lead > _MAX_CODEC_DELAY_SECONDS:  # A player's clock starts with the audio.
                self._origin -= round(audio_lead / time_base)
        self.duration = container.duration / av.time_base if container.duration else None
        if stream.duration:
            self.duration = float(stream.duration * time_base)

    def _estimate_fps(self) -> float:
        """Return the header's frame rate, or a measured rate if it is absent or includes gaps."""
        rates = [float(r) for r in (self.stream.average_rate, self.stream.guessed_rate) if r]
        # Both rates can be too high: AVI counts drops, and `guessed_rate` ignores slow intervals.
        rate = min(rates, default=_MILLISECOND_RATE)
        is_declared = len(rates) == 2 and rate < _MILLISECOND_RATE
        if is_declared and rates[1] < rates[0] * (1 + _RATE_TOLERANCE):  # A gap lowers rates[0].
            return rate
        if self._format_name.startswith('mov'):
            ticks = [entry.timestamp for entry in self.stream.index_entries]
            times = np.unique(ticks) * float(self._time_base)
        else:
            times = np.unique([*map(self.get_time, islice(self.demux_from(), _RATE_PROBE_PACKETS))])
        gap_seconds = sum(end - start for start, end in find_gaps(times))
        if len(times) < 2 or (is_declared and not gap_seconds):
            return rate
        measured_fps = float((len(times) - 1) / (np.ptp(times) - gap_seconds))
        return next(
            (r for r in sorted(rates) if abs(r / measured_fps - 1) < _RATE_TOLERANCE), measured_fps
        )

    @cached_property
    def has_clock_reset(self) -> bool | None:
        """Whether sampled timestamps decrease through the file. None if seeking uses an index."""
        if self._format_name not in _FORMATS_WITHOUT_INDEX:
            return None
        ticks: list[int] = []
        size = self._path.stat().st_size
        with closing(Demuxer(self._path)) as probe:
            for offset in range(0, size, size // _CLOCK_PROBE_COUNT + 1):
                probe._container.seek(offset, unsupported_byte_offset=True)
                ticks += islice((p.dts for p in probe._demux() if p.pos and p.dts is not None), 1)
        return bool((np.diff(ticks) * float(self._time_base) < -MAX_OVERLAP_SECONDS).any())

    def get_time(self, packet: av.Packet) -> float:
        """Return the packet's stored timestamp in seconds from the start of the video."""
        ticks = packet.pts if self.stores_pts and packet.pts is not None else packet.dts
        if ticks is None:
            raise UnreadableError('its frames have no timestamps')
        # Divide only once, so that frame 3 at 30 fps is at exactly 0.1.
        return (ticks - self._origin) * self._numerator / self._denominator

    def get_duration(self, packet: av.Packet) -> float:
        """Return the seconds for which the packet's frame is displayed if it is the last."""
        seconds = (packet.duration or 0) * self._numerator / self._denominator
        return seconds if self.stores_pts and seconds > 1 / _MILLISECOND_RATE else 1 / self.fps

    def demux_from(self, time: float = -math.inf) -> Iterator[av.Packet]:
        """Return packets from a keyframe at or before `time`, or else from the first keyframe."""
        if time >= 0 and not self.has_clock_reset:
            self._is_at_start = False
            # Formats without an index seek past the keyframe, so back off exponentially.
            target, step = time, 0.25
            while target + step / 2 >= 0:
                packets = dropwhile(lambda p: not is_keyframe(p), self._seek(target))
                keyframe = next(packets, None)
                if keyframe is not None and self.get_time(keyframe) <= time:
                    return chain([keyframe], packets)
                target, step = target - step, step * 2
        if not self._is_at_start:
            self.close()
            self._open_container()
        self._is_at_start = False
        return dropwhile(lambda p: not is_keyframe(p), self._demux())

    def demux_from_keyframe(self, time: float, size: int) -> Iterator[av.Packet]:
        """Return packets from exactly the keyframe with this stored `time` and byte `size`."""
        # The MPEG-4 decoder keeps encoder workarounds across seeks. Reopening the file resets them.
        codec = self.stream.codec_context
        should_reopen = time <= 0 and codec.name == 'mpeg4' and codec.is_open
        # Where timestamps repeat, a seek can pass the keyframe.
        for target in (-math.inf,) if should_reopen else (time, -math.inf):
            packets = self.demux_from(target)
            for packet in packets:
                if (self.get_time(packet), packet.size) == (time, size):
                    return chain([packet], packets)
        return iter(())

    def decode(self, packet: av.Packet, number: int, is_requested: bool) -> list[av.VideoFrame]:
        """Return the frames that become available, each with its packet's `number` as `pts`.

        Stored timestamps can repeat or be synthesized, so they do not identify frames. A
        non-reference frame may be skipped unless `is_requested`.
        """
        codec, packet.pts = self.stream.codec_context, number
        codec.skip_frame = 'NONREF' if self._can_skip and not is_requested else 'DEFAULT'
        return codec.decode(packet)

    def flush(self) -> list[av.VideoFrame]:
        """Return the decoder's buffered frames and reset it."""
        frames = self.stream.codec_context.decode(None)
        self.stream.codec_context.flush_buffers()
        return frames

    def close(self) -> None:
        self._container.close()

    def _open_container(self) -> None:
        self._container = open_container(self._path)
        self.stream = select_video_stream(self._container)
        self._is_at_start = True

    def _demux(self) -> Iterator[av.Packet]:
        corrupt_timestamps = None
        for packet in self._container.demux(self.stream):
            # After data loss, the parser can emit a fragment of a frame without timestamps.
            if packet.pts is None and packet.dts is None and corrupt_timestamps:
                packet.pts, packet.dts = corrupt_timestamps
            if packet.is_corrupt or packet.is_keyframe:
                corrupt_timestamps = (packet.pts, packet.dts) if packet.is_corrupt else None
            if packet.size:
                yield packet

    def _seek(self, time: float) -> Iterator[av.Packet]:
        try:
            self._container.seek(self._origin + round(time / self._time_base), stream=self.stream)
        except av.PermissionError:  # PyAV maps FFmpeg's generic seek failure, -1, to EPERM.
            return iter(())
        if self._format_name == 'mpeg':
            # MPEG-PS seeks mid-frame, and timestamps are wrong until a frame starts a PES packet.
            return dropwhile(lambda packet: packet.pos is None, islice(self._demux(), 1, None))
        return self._demux()


def _can_skip_unreferenced(codec: av.VideoCodecContext) -> bool:
    """Return whether the decoder can skip non-reference frames without affecting other frames."""
    if codec.name == 'hevc':
        # FFmpeg also drops frames that a higher temporal layer references, so require one layer.
        record, offset = codec.extradata or b'', _HVCC_LAYER_COUNT_OFFSET
        return len(record) > offset and record[0] == 1 and record[offset] >> 3 & 7 == 1
    return codec.name in ('h264', 'mpeg1video', 'mpeg2video', 'mpeg4')


def is_nvop(packet: av.Packet) -> bool:
    """Return whether this may be a DivX or Xvid placeholder for a dropped or packed frame."""
    stream = packet.stream if packet.size <= _MAX_NVOP_BYTES else None
    return stream is not None and stream.codec_context.name == 'mpeg4'


def is_keyframe(packet: av.Packet) -> bool:
    return packet.is_keyframe and not is_nvop(packet)  # An N-VOP can have the keyframe flag.
