"""Tests `CueFusionHead.fit` on synthetic features whose informative modality is known."""

import pytest
import torch
import torch.nn.functional as F

from mmvp.errors import InputError
from mmvp.models import Features
from mmvp.models.heads import CueFusionHead, MeanPoolingHead
from mmvp.motion import MOTION_DIM

CLASS_COUNT, DIM = 6, 64
CLASS_NAMES = tuple('abcdef')


@pytest.fixture
def text_embeddings():
    torch.manual_seed(0)
    return 100 * F.normalize(torch.randn(CLASS_COUNT, DIM) + 8, dim=1)


def build_features(labels, scenes, appearance_signal=0.0, motion_signal=0.0):
    """Return features that sum a per-scene embedding, scaled class centres and noise."""
    class_centres = torch.randn(
        CLASS_COUNT, DIM + MOTION_DIM, generator=torch.Generator().manual_seed(1)
    )
    scene_values = torch.rand(500, DIM + 144, generator=torch.Generator().manual_seed(2))[scenes]
    frames = 3 * (scene_values[:, :DIM] - 0.5) + appearance_signal * class_centres[labels, :DIM]
    motion = motion_signal * class_centres[labels, DIM:] + torch.randn(len(labels), MOTION_DIM)
    frames = frames[:, None] + 0.05 * torch.randn(len(labels), 2, DIM)
    return Features(frames, motion=motion, background=scene_values[:, DIM:])


def fit_and_evaluate(text_embeddings, labels, scenes, **signal):
    head = CueFusionHead(DIM)
    head.set_num_classes(CLASS_COUNT)
    report = head.fit(build_features(labels, scenes, **signal), labels, text_embeddings)
    targets = torch.arange(300) % CLASS_COUNT
    with torch.no_grad():
        scores = head(
            build_features(targets, 200 + torch.arange(300), **signal), text_embeddings
        ).softmax(dim=1)
    top1 = 100 * (scores.argmax(dim=1) == targets).float().mean().item()
    return report, top1, 100 * scores.amax(dim=1).mean().item()


def test_unfitted_head_equals_zero_shot(text_embeddings):
    head, features = CueFusionHead(DIM), build_features(torch.arange(6), torch.arange(6))
    head.set_num_classes(CLASS_COUNT)
    torch.testing.assert_close(
        head(features, text_embeddings),
        MeanPoolingHead()(features, text_embeddings).log_softmax(dim=1),
    )


@pytest.mark.parametrize('signal', [dict(appearance_signal=0.3), dict(motion_signal=0.35)], ids=str)
def test_informative_modality_dominates_and_estimate_is_calibrated(text_embeddings, signal):
    labels = torch.arange(120) % CLASS_COUNT
    report, top1, confidence = fit_and_evaluate(
        text_embeddings, labels, torch.arange(120), **signal
    )
    assert top1 > 55
    assert report.expected_top1 == pytest.approx(top1, abs=15)
    assert confidence == pytest.approx(top1, abs=15)
    assert report.get_single_scene_classes(CLASS_NAMES) == []


def test_single_scene_classes_are_reported_and_scene_is_not_learned(text_embeddings):
    labels = torch.arange(48) % CLASS_COUNT
    report, top1, confidence = fit_and_evaluate(
        text_embeddings, labels, scenes=labels, motion_signal=1.0
    )
    assert top1 > 90
    assert confidence < 95  # With only 6 scenes, the mean confidence must stay below 95%.
    assert report.expected_top1 is None
    assert report.describe(CLASS_NAMES).splitlines() == [
        'Cannot estimate top-1 on new scenes: too many classes have only one scene.',
        'Add clips from a second scene to these classes: a, b, c, d, e, f',
    ]


def test_class_with_one_clip_is_predicted(text_embeddings):
    labels = torch.cat([torch.arange(50) % 5, torch.tensor([5])])
    report, top1, _ = fit_and_evaluate(
        text_embeddings, labels, torch.arange(51), appearance_signal=2.0
    )
    assert top1 > 95
    assert report.get_single_scene_classes(CLASS_NAMES) == ['f']


def test_fitted_head_rejects_features_without_motion(text_embeddings):
    head, labels = CueFusionHead(DIM), torch.arange(12) % CLASS_COUNT
    head.set_num_classes(CLASS_COUNT)
    features = build_features(labels, torch.arange(12))
    head.fit(features, labels, text_embeddings)
    with pytest.raises(InputError, match='fitted on motion'):
        head(Features(features.frames), text_embeddings)
