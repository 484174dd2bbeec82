"""Maximum a posteriori (MAP) weights of several classifiers, from their out-of-fold logits."""

import numpy as np
import scipy  # Its submodules load on first use, so prediction does not import them.

# The prior's variances of the log weights. The shared component acts as a temperature.
INDEPENDENT_VARIANCE, SHARED_VARIANCE = 0.25, 1


def estimate_map_weights(
    logits: np.ndarray, labels: np.ndarray, prior_weights: np.ndarray
) -> np.ndarray:
    """Fit one weight per modality to (modalities, N, C) `logits`, which also calibrates them."""
    covariance = INDEPENDENT_VARIANCE * np.eye(len(logits)) + SHARED_VARIANCE
    precision, targets = np.linalg.inv(covariance), np.eye(logits.shape[2])[labels]

    def compute_loss_and_gradient(log_ratio: np.ndarray) -> tuple[float, np.ndarray]:
        weights = prior_weights * np.exp(log_ratio)
        log_scores = scipy.special.log_softmax(np.tensordot(weights, logits, 1), axis=1)
        gradient = weights * np.tensordot(logits, np.exp(log_scores) - targets, 2)
        loss = log_ratio @ precision @ log_ratio / 2 - (targets * log_scores).sum()
        return loss, gradient + precision @ log_ratio

    initial_guess, bounds = np.zeros(len(logits)), [(-8, 8)] * len(logits)
    result = scipy.optimize.minimize(
        compute_loss_and_gradient, initial_guess, jac=True, bounds=bounds
    )
    return prior_weights * np.exp(result.x)


def compute_background_bias(
    text_logits: np.ndarray, labels: np.ndarray, background_label: int | None
) -> np.ndarray:
    """Return (C,) biases that centre the margin of the background, which no text describes."""
    bias = np.zeros(text_logits.shape[1])
    if background_label is not None:
        action_logits = np.delete(text_logits, background_label, 1)
        margin = action_logits.max(axis=1) - text_logits[:, background_label]
        is_background = labels == background_label
        bias[background_label] = (margin[is_background].mean() + margin[~is_background].mean()) / 2
    return bias
