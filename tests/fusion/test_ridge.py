import numpy as np
import pytest

from mmvp.fusion.ridge import fit_ridge_fusion

CLASS_COUNT, DIM = 6, 200
CENTRES = np.random.default_rng(0).normal(size=(CLASS_COUNT, DIM))


def sample_features(labels, random):
    return CENTRES[labels] + random.normal(0, 4, (len(labels), DIM))


def fit_and_score(labels, seed):
    """Fit with uninformative text. Returns the report, test targets and test probabilities."""
    random, targets = np.random.default_rng(seed), np.arange(600) % CLASS_COUNT
    embeddings = random.normal(size=(len(labels), 64)) / 8
    weights, report = fit_ridge_fusion(
        {'x': sample_features(labels, random)},
        {'x': 1},
        embeddings,
        random.random((len(labels), 144)),
        labels,
        np.zeros((CLASS_COUNT, 64)),
    )
    features = (sample_features(targets, random) - weights.mean) * weights.scale
    scores = np.exp(features / np.linalg.norm(features, axis=1)[:, None] @ weights.weight.T)
    return report, targets, scores / scores.sum(axis=1, keepdims=True)


def test_scores_are_calibrated_and_interval_contains_test_accuracy():
    calibration_errors, coverage = [], []
    for seed in range(20):
        report, targets, scores = fit_and_score(np.arange(48) % CLASS_COUNT, seed)
        accuracy = (scores.argmax(axis=1) == targets).mean()
        lower, upper = report.expected_top1_interval
        calibration_errors.append(scores.max(axis=1).mean() - accuracy)
        coverage.append(lower < 100 * accuracy < upper < lower + 30)
    assert np.mean(coverage) >= 0.8
    assert np.mean(calibration_errors) == pytest.approx(0, abs=0.08)
    assert f'(95% interval: {lower:.0f}% to {upper:.0f}%)' in report.describe(list('abcdef'))


def test_class_with_one_clip_is_above_chance_among_classes_with_six():
    labels = np.concatenate([np.arange(30) % 5, [5]])
    runs = (fit_and_score(labels, seed)[1:] for seed in range(5))
    recalls = [(scores.argmax(axis=1) == 5)[targets == 5].mean() for targets, scores in runs]
    assert np.mean(recalls) > 1 / CLASS_COUNT
