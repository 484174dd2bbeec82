"""Packet metadata that is known before decoding, and recovery from damaged packets."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, tee
from typing import NamedTuple

import av

from mmvp.video.demuxer import MAX_OVERLAP_SECONDS, Demuxer, is_keyframe, is_nvop
from mmvp.video.errors import UnreadableError
from mmvp.video.timeline import MIN_GAP_SECONDS, Interval

MAX_REORDER_DEPTH = 16  # The maximum number of reordered frames in H.264 and HEVC.
_VP8_SHOW_FRAME = 0x10
_FIELD_ORDER_PROGRESSIVE = 1  # Higher values of FFmpeg's AVFieldOrder are interlaced.


class PacketInfo(NamedTuple):
    number: int  # The packet's index in decoding order.
    time: float  # The timestamp in seconds, corrected for backward steps.
    stored_time: float
    duration: float
    size: int
    is_keyframe: bool
    is_hidden: bool
    is_damaged: bool
    is_ambiguous: bool  # Only decoding shows whether the packet yields a frame, and in what order.


def inspect_packets(
    demuxer: Demuxer, packets: Iterable[av.Packet]
) -> Iterator[tuple[av.Packet, PacketInfo]]:
    """Pair `packets`, which start at a keyframe, with their metadata."""
    codec = demuxer.stream.codec_context
    is_vp8 = codec.name == 'vp8'
    may_be_field = codec.name == 'h264' and codec.field_order > _FIELD_ORDER_PROGRESSIVE
    packets, lookahead = tee(packets)
    second_successors = islice(chain(lookahead, [None, None]), 2, None)
    max_time = segment_start = -math.inf
    offset, follows_loss = 0.0, False
    for number, (packet, successor) in enumerate(zip(packets, second_successors, strict=False)):
        stored_time, is_key = demuxer.get_time(packet), is_keyframe(packet)
        time = stored_time + offset
        is_reset = max_time - time > MAX_OVERLAP_SECONDS
        if (is_key and time <= max_time) or (is_reset and not demuxer.has_b_frames):
            segment_start = max_time
            # Shifting is valid only if a span that is opened by seeking gets the same shift.
            if is_reset and demuxer.has_clock_reset is not False:
                time = max_time + 1 / demuxer.fps
                offset, demuxer.has_clock_reset = time - stored_time, True
            elif max_time - time > MIN_GAP_SECONDS:
                raise UnreadableError(
                    f'its timestamps step back from {max_time:.2f} s to {time:.2f} s; '
                    'remux it with ffmpeg -c copy'
                )
        if time <= segment_start:
            # Frames that overlap the previous segment follow it within 0.5 ms, in their order.
            time = segment_start + 1e-3 / (2 + segment_start - time)
        if demuxer.stores_pts:
            is_order_unknown = packet.pts is None if demuxer.has_b_frames else time < max_time
        else:
            is_order_unknown = demuxer.has_b_frames or packet.pts not in (None, packet.dts)
        max_time = max(max_time, time)
        # FFmpeg's parser flags the packet that precedes an MPEG-TS continuity error. A keyframe
        # directly after the error marks concatenated segments, where no data is lost.
        has_loss = packet.is_corrupt and not (successor and is_keyframe(successor))
        # An edit list hides frames, and VP8 stores reference frames that are never displayed.
        is_hidden = packet.is_discard or (is_vp8 and not memoryview(packet)[0] & _VP8_SHOW_FRAME)
        yield packet, PacketInfo(
            number, time, stored_time, demuxer.get_duration(packet), packet.size, is_key, is_hidden,
            has_loss or follows_loss, is_order_unknown or may_be_field or is_nvop(packet),
        )  # fmt: skip
        follows_loss = has_loss


def decode_with_recovery(
    demuxer: Demuxer,
    packets: Iterable[tuple[av.Packet | None, PacketInfo, bool]],
    damaged_intervals: list[Interval],
) -> Iterator[av.VideoFrame]:
    """Decode (packet or None to skip it, info, is_requested) items, as `Demuxer.decode` does.

    After a damaged or rejected packet, decoding resumes at the next keyframe. The interval is
    appended to `damaged_intervals` before any frame inside or after it is yielded.
    """
    damage_start, end = math.inf, 0.0
    for packet, info, is_requested in packets:
        end = max(end, info.time + info.duration)
        if damage_start < math.inf and info.is_keyframe and not info.is_damaged:
            damaged_intervals.append((damage_start, info.time))
            damage_start = math.inf
            yield from demuxer.flush()
        if info.is_damaged or damage_start < math.inf:
            damage_start = min(damage_start, info.time)
        elif packet is not None:
            try:
                yield from demuxer.decode(packet, info.number, is_requested)
            except av.FFmpegError:
                damage_start = info.time
    if damage_start < math.inf:
        damaged_intervals.append((damage_start, end))
    yield from demuxer.flush()
