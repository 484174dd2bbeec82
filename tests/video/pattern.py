"""Test frames that encode their index, orientation and colors.

In display orientation, every frame is this grid of 8 x 4 cells::

    row 0   white  black  black  black  black  black  black  black   orientation
    row 1   the frame's index, 8 bits, MSB first (white = 1)
    row 2   the same bits inverted                                   checksum
    row 3   color patches, see PATCHES
"""

import numpy as np

COLUMN_COUNT, ROW_COUNT = 8, 4
WIDTH, HEIGHT, FRAME_COUNT = 192, 128, 90
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
# The patches are not fully saturated, so clipping cannot mask an incorrect color matrix or range.
PATCHES = [
    (200, 40, 40),
    (40, 200, 40),
    (40, 40, 200),
    (200, 200, 40),
    (40, 200, 200),
    (200, 40, 200),
    (32, 32, 32),
    (224, 224, 224),
]
GRAY_PATCHES = [(round(0.299 * r + 0.587 * g + 0.114 * b),) * 3 for r, g, b in PATCHES]
COLOR_TOLERANCE = 10  # In 8-bit levels; an incorrect color matrix or range causes a larger error.


def _get_cell_color(frame, row, column):
    """Return the RGB value at the centre of a grid cell."""
    y = int((row + 0.5) * len(frame) / ROW_COUNT)
    x = int((column + 0.5) * len(frame[0]) / COLUMN_COUNT)
    return [int(value) for value in frame[y][x][:3]]


def _read_bits(frame, row):
    return [sum(_get_cell_color(frame, row, column)) > 3 * 128 for column in range(COLUMN_COUNT)]


def is_upright(frame):
    """Return whether the orientation marker is in the top left corner."""
    return _read_bits(frame, 0) == [True] + [False] * (COLUMN_COUNT - 1)


def read_index(frame):
    """Return the index drawn on a frame of any size; None if misoriented or corrupt."""
    bits = _read_bits(frame, 1)
    if not is_upright(frame) or _read_bits(frame, 2) != [not bit for bit in bits]:
        return None
    return sum(bit << shift for shift, bit in enumerate(reversed(bits)))


def measure_color_error(frame, patches=PATCHES):
    """Return the largest error of any channel of any color patch."""
    return max(
        abs(actual - expected)
        for column, patch in enumerate(patches)
        for actual, expected in zip(_get_cell_color(frame, 3, column), patch, strict=True)
    )


def draw_frame(index):
    """Return a WIDTH x HEIGHT RGB frame that encodes `index`."""
    bits = [index >> shift & 1 for shift in reversed(range(COLUMN_COUNT))]
    grid = [
        [WHITE] + [BLACK] * (COLUMN_COUNT - 1),
        [WHITE if bit else BLACK for bit in bits],
        [BLACK if bit else WHITE for bit in bits],
        PATCHES,
    ]
    return np.array(grid, np.uint8).repeat(HEIGHT // ROW_COUNT, 0).repeat(WIDTH // COLUMN_COUNT, 1)


def read_indices(frames):
    return [read_index(frame) for frame in frames]
