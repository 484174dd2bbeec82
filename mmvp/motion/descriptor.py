"""Clip descriptors: motion, invariant to the foreground's position and scale, and background."""

from typing import NamedTuple

import cv2
import numpy as np

from mmvp.motion.flow import Flow, measure_flow

MOTION_DIM = 138
# Flip-invariant features: the mean, standard deviation and total variation of 32 signals.
MOVEMENT_COLUMNS = slice(0, 96)
# Signed and order-dependent features, which distinguish a clip from its time reversal.
DIRECTION_COLUMNS = slice(96, MOTION_DIM)

BACKGROUND_SIZE = (8, 6)
BAND_COUNT, BIN_COUNT = 3, 5
_BIN_EDGE_SLOPES = np.tan(np.radians([[22.5], [67.5]]))  # Horizontal, diagonal, vertical


class _Moments(NamedTuple):
    """Foreground-weighted moments of each frame pair. Axes of length 2 are (x, y)."""

    mass: np.ndarray  # (T,) sum of the weights
    centroid: np.ndarray  # (T, 2)
    position_variance: np.ndarray  # (T, 2)
    velocity: np.ndarray  # (T, 2)
    velocity_std: np.ndarray  # (T, 2)
    speed: np.ndarray  # (T, 1)
    covariance: np.ndarray  # (T, 2, 2), of velocity and position


class _Signals(NamedTuple):
    """Time series, with lengths in units of the foreground's size."""

    histogram: np.ndarray  # (T, 20): flow orientations, per horizontal band and in total
    magnitude: np.ndarray  # (T, 3): log speed, and relative velocity deviation in x and y
    vertical: np.ndarray  # (T, 5): y translation, normal strain in x and y, tilt, zoom
    horizontal: np.ndarray  # (T, 4): x translation, shear in x and y, pan; negated by a flip


def describe_background(frames: np.ndarray) -> np.ndarray:
    """Return the temporal median of (T, H, W, 3) `frames` as a flattened thumbnail in [0, 1]."""
    images = list(frames[::4])
    # A per-pixel sorting network: for so few images, `np.median` takes ten times as long.
    for pass_length in range(len(images) - 1, 0, -1):
        for i in range(pass_length):
            pair = images[i], images[i + 1]
            images[i], images[i + 1] = np.minimum(*pair), np.maximum(*pair)
    median = (images[len(images) // 2].astype(np.float32) + images[(len(images) - 1) // 2]) / 2
    return cv2.resize(median, BACKGROUND_SIZE, interpolation=cv2.INTER_AREA).ravel() / 255


def describe_motion(frames: np.ndarray) -> np.ndarray:
    """Return the (MOTION_DIM,) descriptor of two or more `frames` from `resize_for_flow`."""
    return describe_flow(measure_flow(frames))


def describe_flow(flow: Flow) -> np.ndarray:
    """Return the (MOTION_DIM,) float32 descriptor of the `flow` of one or more frame pairs."""
    moments = _compute_moments(flow)
    # Weight by motion energy, so that static frames around an action have no effect.
    energy = np.sqrt(moments.mass)
    energy /= energy.sum()
    signals = _compute_signals(flow, moments, energy)

    series = np.hstack(signals)
    mean = _Signals._make(energy @ signal for signal in signals)
    deviation = series - np.concatenate(mean)
    std = np.sqrt(energy @ deviation**2)
    pair_energy = np.sqrt(energy[1:] * energy[:-1])
    variation = pair_energy @ abs(np.diff(series, axis=0)) / (pair_energy.sum() + 1e-9)
    trend = (energy * np.cos(np.pi * (energy.cumsum() - energy / 2))) @ deviation

    means = [np.sqrt(mean.histogram), mean.magnitude, mean.vertical, np.sqrt(abs(mean.horizontal))]
    direction = [mean.vertical, mean.horizontal, _compute_signed_area(moments), trend]
    return np.hstack([*means, np.sqrt(std), np.sqrt(variation), *direction]).astype(np.float32)


def _compute_moments(flow: Flow) -> _Moments:
    """Derive the central moments from raw moments, which are matmuls."""
    residual, positions = flow.residual.swapaxes(1, 2), flow.positions.astype(np.float64)
    mass = flow.foreground.sum(axis=1)
    weights = flow.foreground / mass[:, None]
    weighted_flow, squares = residual * weights[:, None], residual * residual
    centroid, velocity = weights @ positions, weighted_flow.sum(axis=2)
    mean_squares = (squares @ weights[..., None])[..., 0]
    return _Moments(
        mass=mass,
        centroid=centroid,
        position_variance=np.maximum(weights @ positions**2 - centroid**2, 0),
        velocity=velocity,
        velocity_std=np.sqrt(np.maximum(mean_squares - velocity**2, 0)),
        speed=(np.sqrt(squares[:, :1] + squares[:, 1:]) @ weights[..., None])[..., 0],
        covariance=weighted_flow @ positions - velocity[..., None] * centroid[:, None],
    )


def _compute_orientation_histograms(flow: Flow, band_edges: np.ndarray) -> np.ndarray:
    """Sum the foreground weights per (band, orientation). `band_edges` is (T, 2) y coordinates."""
    counts = np.empty((len(flow.foreground), BAND_COUNT * BIN_COUNT))
    rows = flow.positions[:, 1].astype(np.float64)
    for t, (x, y) in enumerate(flow.residual.swapaxes(1, 2)):
        edges = _BIN_EDGE_SLOPES * abs(x)  # Leftward and rightward flow share a bin.
        bins = np.vstack([y >= -edges, y > edges]).sum(axis=0, dtype=np.uint8)
        bands = (rows >= band_edges[t, :, None]).sum(axis=0, dtype=np.uint8)
        counts[t] = np.bincount(BIN_COUNT * bands + bins, flow.foreground[t], counts.shape[1])
    return counts


def _compute_signals(flow: Flow, moments: _Moments, energy: np.ndarray) -> _Signals:
    velocity, speed = moments.velocity, moments.speed
    extent = np.sqrt(energy @ moments.position_variance) + 0.5
    size = np.hypot(*extent)
    band_edges = moments.centroid[:, 1:] + extent[1] * np.array([-0.5, 0.5])
    band_histograms = _compute_orientation_histograms(flow, band_edges) / moments.mass[:, None]
    strain = (moments.covariance / extent).reshape(-1, 4) / (energy @ speed + 1e-3)
    translation = np.arcsinh(velocity / size * len(velocity))
    camera = np.arcsinh(flow.camera / size * 20)
    return _Signals(
        histogram=np.hstack(
            [band_histograms, band_histograms.reshape(-1, BAND_COUNT, BIN_COUNT).sum(axis=1)]
        ),
        magnitude=np.hstack([np.log(speed / size + 0.01), moments.velocity_std / (speed + 1e-3)]),
        vertical=np.hstack([translation[:, 1:], strain[:, [0, 3]], camera[:, 1:]]),
        horizontal=np.hstack([translation[:, :1], strain[:, [1, 2]], camera[:, :1]]),
    )


def _compute_signed_area(moments: _Moments) -> np.ndarray:
    """Return the normalized area of the trajectory: 1 for a clockwise circle, 0 for a line."""
    trajectory = moments.velocity.cumsum(axis=0)
    area = trajectory[:, 0] @ moments.velocity[:, 1] - trajectory[:, 1] @ moments.velocity[:, 0]
    return 2 * np.pi * area / (moments.speed.sum() + 1) ** 2
