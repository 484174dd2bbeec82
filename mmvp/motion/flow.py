"""Dense optical flow, decomposed into camera motion and foreground motion."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

FLOW_AREA = 160 * 120
IRLS_ITERATIONS = 4


class Flow(NamedTuple):
    """Optical flow of T frame pairs at P pixels."""

    residual: np.ndarray  # (T, P, 2), after subtracting the camera motion
    foreground: np.ndarray  # (T, P) weights
    camera: np.ndarray  # (T, 3): pan, tilt and zoom
    positions: np.ndarray  # (P, 2) as (x, y)


def resize_for_flow(frames: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Resize T frames to (T, H, W, 3), with even H and W and about `FLOW_AREA` pixels."""
    aspect = min(max(frames[0].shape[1] / frames[0].shape[0], 1 / 4), 4)
    size = [2 * round((FLOW_AREA * ratio) ** 0.5 / 2) for ratio in (aspect, 1 / aspect)]
    return np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames])


def join_flows(flows: Sequence[Flow]) -> Flow:
    """Concatenate consecutive `flows` along the time axis."""
    residual, foreground, camera = (np.concatenate([flow[i] for flow in flows]) for i in range(3))
    return Flow(residual, foreground, camera, flows[0].positions)


def measure_motion_energy(foreground: np.ndarray) -> float:
    """Return the log motion energy of `Flow.foreground`: up to 2 for noise, 3+ for a person."""
    return float(np.log(np.sqrt(foreground.sum(axis=1)).mean()))


def measure_flow(frames: np.ndarray) -> Flow:
    """Compute the flow of (T + 1, H, W, 3) RGB `frames`, H and W even, at half resolution."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(1)
    dis.setPatchStride(3)
    gray_frames = [
        cv2.GaussianBlur(cv2.cvtColor(f, cv2.COLOR_RGB2GRAY), (0, 0), 0.8) for f in frames
    ]
    half_size_frames = [_downsample(gray) for gray in gray_frames]
    height, width = half_size_frames[0].shape
    # Planar (T, 2, H, W) layout: NumPy is slow along a trailing axis of length 2.
    flows = [_downsample(dis.calc(*pair, None)) / 2 for pair in pairwise(gray_frames)]  # type: ignore[call-overload]
    fields = np.ascontiguousarray(np.stack(flows).transpose(0, 3, 1, 2))
    grid = np.array(np.meshgrid(np.arange(width), np.arange(height)), np.float32)
    centered_grid = (grid - [[[width / 2]], [[height / 2]]]) / min(height, width)
    basis = np.vstack([np.ones((1, height, width)), centered_grid])
    affines = _fit_camera_motion(
        fields[..., ::3, ::3].reshape(len(fields), 2, -1), basis[:, ::3, ::3].reshape(3, -1)
    )

    residual, foreground = np.empty(fields.shape), np.empty((len(fields), height, width))
    for t, pair in enumerate(pairwise(half_size_frames)):
        camera = (affines[t] @ basis.reshape(3, -1)).reshape(grid.shape)
        x, y = residual[t] = fields[t] - camera
        # A pixel is foreground to the extent that its flow has a lower error than the camera's.
        gain = _measure_warp_error(*pair, grid + camera)
        gain -= _measure_warp_error(*pair, grid + fields[t])
        foreground[t] = np.maximum(cv2.blur(gain, (3, 3)), 0) * np.sqrt(x * x + y * y) + 1e-9
    return Flow(
        residual=residual.reshape(len(residual), 2, -1).swapaxes(1, 2),
        foreground=foreground.reshape(len(foreground), -1),
        camera=np.column_stack([affines[..., 0], affines[:, 0, 1] + affines[:, 1, 2]]),
        positions=grid.reshape(2, -1).T,
    )


def _fit_camera_motion(flow: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Fit (T, 2, 3) affine models to (T, 2, P) `flow` by iteratively reweighted least squares."""
    affine = np.zeros((len(flow), 2, 3))
    affine[..., 0] = np.median(flow, axis=2)
    for _ in range(IRLS_ITERATIONS):
        error = np.square(flow - affine @ basis).sum(axis=1, keepdims=True)
        weighted_basis = basis / (1 + error / (np.median(error, axis=2, keepdims=True) + 1e-4)) ** 2
        affine = np.linalg.solve(
            weighted_basis @ basis.T, weighted_basis @ flow.swapaxes(1, 2)
        ).swapaxes(1, 2)
    return affine


def _downsample(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)


def _measure_warp_error(
    frame: np.ndarray, next_frame: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    x, y = targets.astype(np.float32)
    return abs(
        cv2.remap(next_frame, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) - frame
    )
