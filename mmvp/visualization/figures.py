"""The image and the video of `mmvp show`, laid out with Matplotlib's box packers."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.offsetbox import DrawingArea, HPacker, OffsetBox, OffsetImage, TextArea, VPacker
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from mmvp.annotations.types import BACKGROUND
from mmvp.visualization.fonts import DEFAULT_FAMILY, resolve_fonts
from mmvp.visualization.inspection import ClipInspection
from mmvp.visualization.panels import build_panels
from mmvp.visualization.text import format_class_name, truncate_middle
from mmvp.visualization.tracing import resize_to_fit, sample_indices

DPI = 72  # One point is one pixel.
BLACK, GRAY, LIGHT_GRAY, BLUE, RED = '#1c2128', '#57606a', '#e6e9ed', '#2369c8', '#c4401c'
MARGIN, TOP_K, COLUMN_COUNT, IMAGE_TILE_SIZE, VIDEO_TILE_SIZE = 28, 5, 8, 224, 336
MIN_VIDEO_SECONDS, MAX_VIDEO_SECONDS, MAX_VIDEO_FRAMES = 4, 12, 300


def render_image(clip: ClipInspection) -> np.ndarray:
    """Return an (H, W, 3) uint8 figure with a row per stage and a column per frame."""
    panels, pitch = list(build_panels(clip)), IMAGE_TILE_SIZE + 8
    width, indices = COLUMN_COUNT * pitch, panels[0].indices
    columns = indices[sample_indices(len(indices), COLUMN_COUNT)]
    rows: list[OffsetBox] = []
    for row, panel in enumerate(panels):
        cells = []
        for index in columns if len(panel.images) > 1 else columns[:1]:
            tile = resize_to_fit(panel.get_nearest_image(index), IMAGE_TILE_SIZE)
            tile = np.pad(tile, ((1, 1), (1, 1), (0, 0)), constant_values=96)
            image = OffsetImage(tile, interpolation='nearest', origin='upper')
            boxes = [DrawingArea(pitch - 6, 0), image]
            if row == 0 and clip.sampled is not None:
                boxes.append(_build_label(clip.sampled.format_time(index), 18, GRAY))
            cells.append(VPacker(children=[*boxes], sep=4, align='center'))
        is_subset = row == 0 and len(indices) > COLUMN_COUNT
        suffix = f' {COLUMN_COUNT} of {len(indices)} are shown.' if is_subset else ''
        heading = _build_heading(panel.title, panel.caption + suffix, 20, width)
        rows.append(VPacker(children=[heading, HPacker(children=[*cells], sep=6)], sep=6))
    if clip.attention is not None:
        step = len(columns) * pitch / len(indices)
        positions = (np.arange(len(indices)) + 0.5) * step - 3
        rows.append(_build_timeline(clip, positions, step / 2, min(20, step / 3.6), width - 6))
    return _rasterize([*_build_header(clip, width - 6), *rows])


def render_video(clip: ClipInspection, reader: Any) -> tuple[Iterator[np.ndarray], float]:
    """Return the frames and frame rate of a video that plays the stages side by side.

    `reader` is the clip's video reader, and `clip.sampled` must be set.
    """
    sampled_frames = clip.sampled
    assert sampled_frames is not None
    used_indices = (
        sampled_frames.indices
        if sampled_frames.motion_indices is None
        else sampled_frames.motion_indices
    )
    first_index, frame_count = int(used_indices.min()), int(np.ptp(used_indices)) + 1
    seconds = min(max(frame_count / reader.fps, MIN_VIDEO_SECONDS), MAX_VIDEO_SECONDS)
    speed = float(f'{frame_count / reader.fps / seconds:.2g}')
    source_panel, *panels = build_panels(clip)
    source_panel = source_panel._replace(caption=f'The sampled time range, at {speed:g}x speed.')

    size, columns = VIDEO_TILE_SIZE, []
    viewports = [_build_bar(size, size, BLACK) for _ in range(len(panels) + 1)]
    for panel, viewport in zip([source_panel, *panels], viewports, strict=True):
        title = _build_label(panel.title, 20, bold=True, max_width=size)
        boxes = [title, viewport, _build_paragraph(panel.caption, 15, size)]
        columns.append(VPacker(children=[*boxes], sep=8))
    width = max(len(columns) * (size + 20) - 20, 944)
    positions = np.linspace(30, width - 30, frame_count)  # The inset fits the end labels.
    timeline = _build_timeline(
        clip, positions[sampled_frames.indices - first_index], 14, 15, width, True
    )
    stages = HPacker(children=[*columns], sep=20, align='top')
    background = _rasterize([*_build_header(clip, width), stages, timeline])
    *corners, (axis_x, axis_y) = (
        (round(extent.x0), len(background) - round(extent.y0))
        for extent in (box.get_window_extent() for box in [*viewports, timeline])
    )

    def render_frame(index: int) -> np.ndarray:
        frame = background.copy()
        images = [reader.read([index])[0], *(panel.get_nearest_image(index) for panel in panels)]
        for image, (x, bottom) in zip(images, corners, strict=True):
            tile = resize_to_fit(image, size)
            left, top = x + (size - tile.shape[1]) // 2, bottom - (size + len(tile)) // 2
            frame[top : top + len(tile), left : left + tile.shape[1]] = tile
        x = axis_x + round(positions[index - first_index])
        frame[axis_y - 54 : axis_y - 22, x - 2 : x + 2] = tuple(bytes.fromhex(RED[1:]))
        return frame

    indices = first_index + sample_indices(frame_count, MAX_VIDEO_FRAMES)
    return map(render_frame, indices), len(indices) / seconds


def _build_header(clip: ClipInspection, width: float) -> list[OffsetBox]:
    """Lay out the clip name and the prediction on the left, and the top scores on the right."""
    top_scores = sorted(clip.scores.items(), key=lambda item: -item[1])[:TOP_K]
    prediction, max_width = top_scores[0][0], 0.45 * width
    if clip.is_rejected:
        prediction = BACKGROUND
    lines = [
        _build_label(clip.name, 20, GRAY, max_width=max_width),
        DrawingArea(0, 6),
        _build_label('Predicted class', 18, GRAY),
        _build_label(format_class_name(prediction), 36, bold=True, max_width=max_width),
    ]
    if clip.target == prediction:
        lines.append(_build_label('Correct', 20, BLUE, bold=True))
    elif clip.target is not None:
        message = f'Incorrect. True class: {format_class_name(clip.target)}'
        lines.append(_build_label(message, 20, RED, max_width=max_width))
    rows = []
    for rank, (name, score) in enumerate(top_scores):
        color, bar = GRAY if rank else BLACK, _build_bar(220, 22, LIGHT_GRAY)
        bar.add_artist(Rectangle((0, 0), 220 * score, 22, color=BLUE, linewidth=0))
        label = _build_label(format_class_name(name), 20, color, max_width=0.52 * width - 320)
        value = _build_label(f'{score:.1%}'.rjust(6, '\N{FIGURE SPACE}'), 20, color)
        rows.append(HPacker(children=[label, bar, value], sep=12, align='center'))
    halves = [VPacker(children=[*lines], sep=8), VPacker(children=[*rows], sep=6, align='right')]
    header = HPacker(children=[*halves], width=width, mode='expand', align='top')
    boxes: list[OffsetBox] = [header]
    if clip.margins is not None:
        margins = sorted(clip.margins.items(), key=lambda item: -item[1])
        terms = ', '.join(f'{name} {margin:+.1f}' for name, margin in margins)
        boxes.append(_build_paragraph(f'Logit margin over the second class: {terms}.', 20, width))
    return [*boxes, _build_bar(width, 2, LIGHT_GRAY)]


def _build_timeline(
    clip: ClipInspection,
    positions: np.ndarray,
    bar_width: float,
    font_size: float,
    width: int,
    with_times: bool = False,
) -> OffsetBox:
    """Draw one bar per sampled frame at (T,) `positions`, scaled by the attention if any."""
    title, caption, heights = 'Time', 'Marks are sampled frames.', np.full(len(positions), 14)
    if (attention := clip.attention) is not None:
        title, heights = 'Attention', 64 * attention / max(attention.max(), 1e-9)
        caption = 'The weight of each frame in the clip embedding; equal bars are mean pooling. '
        caption += f'The other {1 - attention.sum():.0%} goes to non-frame tokens.'
    axis_y = 30 if with_times else 0
    chart = DrawingArea(width, axis_y + max(heights) + 26)
    chart.add_artist(Rectangle((0, axis_y), width, 1, color=GRAY, linewidth=0))
    style: Any = {'size': font_size, 'family': DEFAULT_FAMILY, 'ha': 'center', 'usetex': False}
    label_indices = sample_indices(len(positions), COLUMN_COUNT if with_times else len(positions))
    for i, (x, height) in enumerate(zip(positions, heights, strict=True)):
        chart.add_artist(Rectangle((x - bar_width / 2, axis_y), bar_width, height, color=BLUE))
        if i in label_indices and attention is not None:
            y = axis_y + height + 6
            chart.add_artist(Text(x, y, f'{attention[i]:.1%}', color=BLACK, **style))
        if i in label_indices and with_times and clip.sampled is not None:
            time = clip.sampled.format_time(clip.sampled.indices[i])
            chart.add_artist(Text(x, 4, time, color=GRAY, **style))
    heading = _build_heading(title, caption, 15 if with_times else 20, width)
    return VPacker(children=[heading, chart], sep=4)


def _build_label(
    text: str, size: float, color: str = BLACK, *, bold: bool = False, max_width: float = np.inf
) -> TextArea:
    """Return one line of literal text, truncated to `max_width` pixels."""
    text, families = resolve_fonts(text)
    # A fallback font may have no bold weight.
    weight = 'bold' if bold and len(families) == 1 else 'normal'
    font, label, length = FontProperties(family=families, size=size, weight=weight), text, len(text)
    measure_text = RendererAgg(1, 1, DPI).get_text_width_height_descent
    while length > 1 and (width := measure_text(label, font, False)[0]) > max_width:
        length = max(int(length * max_width / width), 1)
        label = truncate_middle(text, length)
    style = {'fontproperties': font, 'color': color, 'parse_math': False, 'usetex': False}
    return TextArea(label, textprops=style)


def _build_paragraph(text: str, size: float, width: float) -> OffsetBox:
    lines = textwrap.wrap(text, int(width / size / 0.55))  # DejaVu Sans averages under 0.55 em.
    return VPacker(children=[_build_label(line, size, GRAY) for line in lines], sep=size / 5)


def _build_heading(title: str, caption: str, size: float, width: float) -> OffsetBox:
    paragraph = _build_paragraph(caption, size, width - 0.8 * (size + 4) * len(title))
    return HPacker(children=[_build_label(title, size + 4, bold=True), paragraph], sep=14)


def _build_bar(width: float, height: float, color: str) -> DrawingArea:
    area = DrawingArea(width, height)
    area.add_artist(Rectangle((0, 0), width, height, color=color, linewidth=0))
    return area


def _rasterize(rows: list[OffsetBox]) -> np.ndarray:
    """Stack `rows` in a figure of their size, rounded up to the even sides that H.264 needs."""
    canvas = FigureCanvasAgg(figure := Figure(dpi=DPI, facecolor='white'))
    figure.add_artist(root := VPacker(children=[*rows], sep=22, pad=MARGIN))
    bbox = root.get_bbox(canvas.get_renderer())
    root.set_offset((-bbox.x0, -bbox.y0))
    figure.set_size_inches(*(2 * np.ceil(np.divide(bbox.size, 2)) + 0.01) / DPI)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()
