"""Shrinkage linear discriminant analysis (LDA) for few-shot data."""

from collections.abc import Callable

import numpy as np

# Maps (C, D) centered class means, (N, D) residuals and (C,) class sizes to a (D, D) covariance.
CovarianceEstimator = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

LOGIT_SCALE = 100
# Isotropic prior: the within-class scatter of unit CLIP embeddings, and its weight in samples.
PRIOR_SCATTER, PRIOR_SAMPLE_COUNT = 0.15, 100
MOTION_NOISE_STD = 0.02
# The degrees of freedom at which the shrinkage of the motion variances is 0.5.
HALF_SHRINKAGE_DOF = 3


def estimate_appearance_covariance(
    means: np.ndarray, residuals: np.ndarray, _: np.ndarray
) -> np.ndarray:
    """Shrink toward the identity, scaled so that the logits match CLIP's in magnitude."""
    dim, dof = means.shape[1], len(residuals) - len(means)
    empirical_covariance = (
        residuals.T @ residuals * dim / PRIOR_SCATTER / (dof + PRIOR_SAMPLE_COUNT)
    )
    return (np.eye(dim) + empirical_covariance) / LOGIT_SCALE


def estimate_motion_covariance(
    means: np.ndarray, residuals: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Shrink toward the total variance, and inflate the variance of uninformative features."""
    dof = len(residuals) - len(means)
    shrinkage = HALF_SHRINKAGE_DOF / (HALF_SHRINKAGE_DOF + dof)
    within_variance = np.square(residuals).sum(axis=0) / max(dof, 1) + MOTION_NOISE_STD**2
    total_variance = (
        np.square(residuals).mean(axis=0) + np.square(means).mean(axis=0) + MOTION_NOISE_STD**2
    )
    # Geometric shrinkage preserves the large margin of a feature with low within-class variance.
    variance = within_variance ** (1 - shrinkage) * total_variance**shrinkage
    scaled_residuals = residuals * np.sqrt(variance / within_variance)
    covariance = (1 - shrinkage) * scaled_residuals.T @ scaled_residuals / max(dof, 1)
    relevance = (
        np.maximum(means.var(axis=0, ddof=1) - variance * (1 / counts).mean(), 0) / total_variance
    )
    relevance += 0.1 * relevance.mean() + 1e-6
    np.fill_diagonal(covariance, variance * (1 + 0.5 * relevance.mean() / relevance))
    return covariance


def fit_lda(
    features: np.ndarray, labels: np.ndarray, estimate_covariance: CovarianceEstimator
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a (C, D) weight and a (C,) bias to (N, D) `features` and (N,) `labels`."""
    counts = np.bincount(labels)
    means = np.eye(len(counts))[labels].T @ features / counts[:, None]
    residuals, center = features - means[labels], means.mean(axis=0)
    means = means - center
    weight = np.linalg.solve(estimate_covariance(means, residuals, counts), means.T).T
    # Equalize the Mahalanobis norms: plain LDA penalizes small classes, whose means are noisier.
    distances = (weight * means).sum(axis=1, keepdims=True) + 1e-12
    weight *= np.sqrt(distances.mean() / distances)
    return weight, -weight @ center
