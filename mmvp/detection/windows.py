"""Multi-scale sliding windows over frames that are sampled at a constant interval (a tick).

Consecutive ticks form a block, which has one view frame. A window of scale level k spans
`block_count * 2**k` blocks, and has as many view frames and motion frames as a level-0 window.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS, MAX_SCALE_LEVEL = 1.0, 600.0, 4


@dataclass(frozen=True)
class WindowLayout:
    duration: float  # The duration of a level-0 window, in seconds.
    levels: Sequence[int]
    block_count: int
    flow_steps: int  # Frame pairs in a block; 0 if the pipeline samples no motion frames.
    stride: int  # The number of blocks between the starts of consecutive level-0 windows.

    @property
    def ticks_per_block(self) -> int:
        return max(self.flow_steps, 1)

    @property
    def tick_interval(self) -> float:
        return self.duration / self.block_count / self.ticks_per_block


class Block(NamedTuple):
    """Holds decoded frames, or after feature extraction an embedding and `Flow`s."""

    view: np.ndarray
    # Motion data by scale level k, for each level whose group of `2**k` blocks ends at this block.
    motion: dict[int, Any]


class Window(NamedTuple):
    """A sliding window, whose scores apply from the previous window's `end_time` to `end_time`."""

    level: int
    end_time: float
    views: list[np.ndarray]
    motion: list[Any]


def select_scale_levels(durations: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the duration of level 0, and the level nearest to each of `durations`."""
    durations = durations.clip(MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS)
    median = float(np.median(durations))
    exponents = np.log2(durations / median).round().astype(int)
    return median * 2.0 ** exponents.min(), (exponents - exponents.min()).clip(max=MAX_SCALE_LEVEL)


def split_blocks(frames: Iterable[np.ndarray], layout: WindowLayout) -> Iterator[Block]:
    """Group the ticks' frames. Consecutive blocks share their boundary motion frame."""
    frame_buffers: dict[int, list[np.ndarray]] = {k: [] for k in layout.levels if layout.flow_steps}
    block_frames: list[np.ndarray] = []

    def finish_block(levels: Iterable[int]) -> Block:
        block = Block(block_frames[len(block_frames) // 2], {k: frame_buffers[k] for k in levels})
        frame_buffers.update({level: frame_buffers[level][-1:] for level in block.motion})
        block_frames.clear()
        return block

    for tick, frame in enumerate(frames):
        for level, motion_frames in frame_buffers.items():
            # A frame may span several ticks, but a training clip never repeats one.
            if tick % 2**level == 0 and not (motion_frames and motion_frames[-1] is frame):
                motion_frames.append(frame)
        if len(block_frames) == layout.ticks_per_block:
            yield finish_block(
                k for k in frame_buffers if tick % (layout.ticks_per_block * 2**k) == 0
            )
        block_frames.append(frame)
    yield finish_block(frame_buffers)


def slide_windows(blocks: Iterable[Block], layout: WindowLayout) -> Iterator[Window]:
    """Yield each level's windows in order. A level's last window has an infinite `end_time`."""
    history: deque[Block] = deque(maxlen=layout.block_count * 2 ** max(layout.levels))

    def build_window(level: int, end_time: float) -> Window:
        window_blocks = list(islice(reversed(history), layout.block_count * 2**level))[::-1]
        centres = (np.arange(layout.block_count) + 0.5) * len(window_blocks) / layout.block_count
        motion = [block.motion[level] for block in window_blocks if level in block.motion]
        return Window(
            level, end_time, [window_blocks[int(index)].view for index in centres], motion
        )

    for index, block in enumerate(blocks):
        for level in layout.levels:
            length, stride = layout.block_count * 2**level, layout.stride * 2**level
            if index >= length and index % stride == 0:
                end_index = index - (length - stride) / 2
                yield build_window(level, end_index * (layout.duration / layout.block_count))
        history.append(block)
    yield from (build_window(level, np.inf) for level in layout.levels)
