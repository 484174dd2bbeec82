"""Small synthetic clips, for running the pipeline without real videos."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from mmvp.video import write_video

WIDTH, HEIGHT, FRAME_COUNT, FPS = 256, 192, 40, 25

Color = tuple[int, ...]
# A drawing function of (frame, center, color, phase), where phase is in [0, 1].
Action = Callable[[np.ndarray, np.ndarray, Color, float], None]


def _round_point(position: np.ndarray) -> tuple[int, int]:
    return round(position[0]), round(position[1])


def _draw_bounce(frame: np.ndarray, center: np.ndarray, color: Color, phase: float) -> None:
    height = 70 * abs(math.sin(2 * math.pi * phase))
    cv2.circle(frame, _round_point(center + np.array([0, 35 - height])), 16, color, -1, cv2.LINE_AA)


def _draw_spin(frame: np.ndarray, center: np.ndarray, color: Color, phase: float) -> None:
    for angle in 2 * math.pi * (phase + np.arange(3) / 3):
        tip = center + 45 * np.array([math.cos(angle), math.sin(angle)])
        cv2.line(frame, _round_point(center), _round_point(tip), color, 7, cv2.LINE_AA)


def _draw_pulse(frame: np.ndarray, center: np.ndarray, color: Color, phase: float) -> None:
    radius = round(32 + 18 * math.sin(4 * math.pi * phase))
    cv2.circle(frame, _round_point(center), radius, color, 6, cv2.LINE_AA)


def _draw_slide(frame: np.ndarray, center: np.ndarray, color: Color, phase: float) -> None:
    position = center + np.array([55 * math.sin(2 * math.pi * phase), 0])
    cv2.rectangle(frame, _round_point(position - 16), _round_point(position + 16), color, -1)


def _draw_wave(frame: np.ndarray, center: np.ndarray, color: Color, phase: float) -> None:
    offsets = np.linspace(-60, 60, 40)
    curve = center + np.stack([offsets, 18 * np.sin(offsets / 12 + 4 * math.pi * phase)], axis=1)
    cv2.polylines(frame, [curve.round().astype(np.int32)], False, color, 6, cv2.LINE_AA)


ACTIONS: dict[str, Action] = {
    'Bouncing': _draw_bounce,
    'Pulsing': _draw_pulse,
    'Sliding': _draw_slide,
    'Spinning': _draw_spin,
    'Waving': _draw_wave,
}


def _generate_frames(action: Action, rng: np.random.Generator) -> Iterator[np.ndarray]:
    color_grid = rng.integers(20, 120, (3, 4, 3), dtype=np.uint8)
    background = cv2.resize(color_grid, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    center = np.array([WIDTH, HEIGHT]) / 2 + rng.uniform(-20, 20, 2)
    color = tuple(rng.integers(150, 256, 3).tolist())
    for phase in rng.random() + np.arange(FRAME_COUNT) / FRAME_COUNT:
        frame = background.copy()
        action(frame, center, color, phase)
        yield frame


def write_synthetic_clips(
    root: Path, train: int, test: int, classes: Sequence[str] = tuple(ACTIONS), seed: int = 0
) -> None:
    """Fill `root/{train,test}/<Class>/` with `train` and `test` clips per class."""
    rng = np.random.default_rng(seed)
    for subset, count in (('train', train), ('test', test)):
        for name in classes:
            directory = root / subset / name
            directory.mkdir(parents=True, exist_ok=True)
            for index in range(count):
                write_video(
                    directory / f'{subset}_{index}.mp4', _generate_frames(ACTIONS[name], rng), FPS
                )
