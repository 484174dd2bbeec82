"""One captioned image sequence per processing stage, independent of the layout."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mmvp.motion import measure_flow
from mmvp.visualization.inspection import ClipInspection, PromptInspection

MASK_COLOR, FOREGROUND_COLOR = np.array([0.75, 0.15, 0.9]), np.array([255, 140, 0])
CROP_COLORS = ((35, 105, 200), (255, 140, 0))
FLOW_UPSCALE, ARROW_STRIDE = 6, 6  # Output pixels per flow pixel, and flow pixels per arrow
MIN_FLOW_MAGNITUDE = 0.05  # The noise floor, in flow pixels per frame pair.


class Panel(NamedTuple):
    title: str
    caption: str
    images: Sequence[np.ndarray] | np.ndarray  # uint8 RGB
    indices: np.ndarray  # The frame index of each image

    def get_nearest_image(self, frame_index: int) -> np.ndarray:
        return self.images[int(np.abs(self.indices - frame_index).argmin())]


def build_panels(clip: ClipInspection) -> Iterator[Panel]:
    """Yield a panel for each stage that `clip` has, in processing order."""
    sampled_frames = clip.sampled
    indices = np.arange(len(clip.inputs)) if sampled_frames is None else sampled_frames.indices
    if sampled_frames is not None:
        caption = 'The frames before preprocessing.'
        if sampled_frames.crop_boxes:
            caption += " Blue is the model input's crop, and orange is the video model's."
        frames = [_draw_boxes(frame, sampled_frames.crop_boxes) for frame in sampled_frames.frames]
        yield Panel('Original', caption, frames, indices)
    caption = f'The {len(indices)} sampled frames, preprocessed for the CLIP image encoder.'
    if clip.view_count > 1:
        caption += f' One of {clip.view_count} views, whose scores are averaged.'
    yield Panel('Model input', caption, clip.inputs, indices)
    if (
        sampled_frames
        and sampled_frames.motion_crop is not None
        and sampled_frames.motion_indices is not None
    ):
        crop, last_index = sampled_frames.motion_crop, sampled_frames.motion_indices[-1]
        crop_indices = (np.arange(len(crop)) + 0.5) * last_index / len(crop)
        caption = f'The {len(crop)} frames that the video model gets, cropped around the motion.'
        yield Panel('Motion crop', caption, crop, crop_indices)
    if clip.prompt is not None:
        yield from _build_prompt_panels(clip.prompt, clip.inputs, indices)
    if (
        sampled_frames
        and sampled_frames.motion_frames is not None
        and sampled_frames.motion_indices is not None
    ):
        caption = 'Optical flow minus camera motion. Orange is foreground; arrows show velocity.'
        images = draw_flow(sampled_frames.motion_frames)
        yield Panel('Motion', caption, images, sampled_frames.motion_indices[:-1])


def _build_prompt_panels(
    prompt: PromptInspection, inputs: np.ndarray, indices: np.ndarray
) -> Iterator[Panel]:
    caption = "CLIP's input, with the learned visual prompt."
    if prompt.psnr is not None:
        caption += f' PSNR {prompt.psnr:.1f} dB: higher is fainter, and above 40 is barely visible.'
    yield Panel('Prompted', caption, _to_uint8(prompt.frames), indices)
    if (mask := prompt.mask) is not None:
        caption = 'The prompt, shared by all frames. White keeps a pixel; black fades it to gray.'
        yield Panel('Mask', caption, [_to_uint8(np.dstack([mask] * 3))], indices[:1])
        # A trained mask is often high-frequency, so its local mean is easier to read.
        attenuation = 1 - cv2.GaussianBlur(mask, (0, 0), len(mask) / 28)
        minimum, maximum = attenuation.min(), attenuation.max()
        alpha = 0.8 * (attenuation - minimum)[..., None] / max(maximum - minimum, 0.01)
        overlay = (1 - alpha) * inputs.mean(axis=-1, keepdims=True) / 255 + alpha * MASK_COLOR
        caption = f'Smoothed attenuation, from {minimum:.0%} (gray) to {maximum:.0%} (purple).'
        yield Panel('Mask overlay', caption, _to_uint8(overlay), indices)
    elif prompt.psnr is not None:
        difference = prompt.frames - inputs / 255
        peak = np.abs(difference).max()
        # Round `gain` to one significant digit, and clip only outliers.
        max_amplitude = max(np.percentile(np.abs(difference), 99.5), peak / 20)
        gain = float(f'{max(0.5 / max_amplitude, 1):.1g}')
        title = f'{"Watermark" if prompt.is_watermark else "Change"}, amplified {gain:g}x'
        caption = f'Prompted minus input; gray is zero. Maximum: {255 * peak:.1f} of 255 levels.'
        yield Panel(title, caption, _to_uint8(0.5 + gain * difference), indices)


def _draw_boxes(frame: np.ndarray, boxes: Sequence[Sequence[float]]) -> np.ndarray:
    image, size = frame.copy(), np.subtract(frame.shape[1::-1], 1)
    for box, color in zip(boxes, CROP_COLORS, strict=False):
        start, end = (np.reshape(box, (2, 2)) * size).round().astype(int).tolist()
        cv2.rectangle(image, start, end, color, thickness=max(int(size.max()) // 100, 1))
    return image


def _to_uint8(values: np.ndarray) -> np.ndarray:
    return (255 * values.clip(0, 1)).round().astype(np.uint8)


def draw_flow(frames: np.ndarray) -> list[np.ndarray]:
    """Overlay the foreground and flow arrows on the first T of (T + 1, H, W, 3) `frames`."""
    flow = measure_flow(frames)
    shape = len(flow.residual), frames.shape[1] // 2, frames.shape[2] // 2
    residual = flow.residual.reshape(*shape, 2).astype(np.float32)
    magnitude = np.linalg.norm(residual, axis=-1)
    weights = flow.foreground.reshape(shape).astype(np.float32) * (magnitude > MIN_FLOW_MAGNITUDE)
    # Normalize over the whole clip, so that frames are comparable.
    weights = np.minimum(weights / (np.percentile(weights.max(axis=(1, 2)), 75) / 2 + 1e-9), 1)
    mean_magnitude = (weights * magnitude).sum() / (weights.sum() + 1e-9)
    residual *= ARROW_STRIDE / max(float(mean_magnitude), 4 * MIN_FLOW_MAGNITUDE)
    return list(map(_draw_flow_frame, frames, weights, residual))


def _draw_flow_frame(frame: np.ndarray, foreground: np.ndarray, flow: np.ndarray) -> np.ndarray:
    size = FLOW_UPSCALE * foreground.shape[1], FLOW_UPSCALE * foreground.shape[0]
    gray = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size)[..., None]
    alpha = 0.8 * np.sqrt(cv2.resize(foreground, size))[..., None]
    image = ((1 - alpha) * 0.75 * gray + alpha * FOREGROUND_COLOR).astype(np.uint8)

    grid_size = foreground.shape[1] // ARROW_STRIDE, foreground.shape[0] // ARROW_STRIDE
    weights = cv2.resize(foreground, grid_size, interpolation=cv2.INTER_AREA)
    pooled_flow = cv2.resize(flow * foreground[..., None], grid_size, interpolation=cv2.INTER_AREA)
    for row, column in np.argwhere(weights > max(0.03, weights.max() / 3)):
        arrow = pooled_flow[row, column] / weights[row, column]
        arrow *= FLOW_UPSCALE * min(1, 2 * ARROW_STRIDE / (np.hypot(*arrow) + 1e-9))
        center = (np.array([column, row]) + 0.5) * size / grid_size
        start, end = (point.round().astype(int).tolist() for point in (center, center + arrow))
        for color, thickness in (((0, 0, 0), 6), ((255, 255, 255), 3)):
            cv2.arrowedLine(image, start, end, color, thickness, cv2.LINE_AA, 0, 0.35)
    return image
