from itertools import combinations

import pytest
import torch

from mmvp.engine.train_features import GradientFrameSampler
from mmvp.errors import InputError
from tests.helpers import generate_random_frames


def test_sampled_gradient_frames_give_same_loss_and_unbiased_gradient(tiny_model):
    model = tiny_model(
        data_preprocessor=dict(type='WatermarkPrompter'),
        cls_head=dict(type='TrademarkSummarizer'),
        consistency_weight=0.1,
    )
    frames = generate_random_frames(clips=2, frames=4, size=64)

    def compute_gradients(gradient_mask):
        features, _ = model.encode(frames, tracked=gradient_mask)
        loss, _ = model.parse_losses(model.loss(features, torch.tensor([0, 2])))
        modules = (model.data_preprocessor, model.cls_head)
        gradients = [
            torch.autograd.grad(loss, [*module.parameters()], retain_graph=True)
            for module in modules
        ]
        return loss, *(
            torch.cat([gradient.flatten() for gradient in module_gradients])
            for module_gradients in gradients
        )

    loss, prompter_gradient, head_gradient = compute_gradients(None)
    estimates = []
    for frame_indices in combinations(range(4), 2):
        frame_mask = torch.tensor([frame in frame_indices for frame in range(4)])
        sampled_loss, estimate, sampled_head_gradient = compute_gradients(
            torch.stack([frame_mask, frame_mask.roll(1)])
        )
        torch.testing.assert_close([sampled_loss, sampled_head_gradient], [loss, head_gradient])
        assert (estimate - prompter_gradient).norm() > 0.01 * prompter_gradient.norm()
        estimates.append(estimate)
    assert (
        torch.stack(estimates).mean(dim=0) - prompter_gradient
    ).norm() < 1e-4 * prompter_gradient.norm()


def test_gradient_frames_are_uniform_and_seeded_per_view():
    sampler = GradientFrameSampler(frame_count=2, seed=0)
    views = [(index, epoch) for index in range(40) for epoch in range(25)]
    inputs = torch.empty(len(views), 1, 3, 8, 0, 0)
    mask = sampler.sample_mask(views, inputs)
    assert (mask.sum(dim=1) == 2).all()
    assert mask.float().mean(dim=0).tolist() == pytest.approx([0.25] * 8, abs=0.05)
    assert len(mask[:25].unique(dim=0)) > 10
    assert torch.equal(sampler.sample_mask(views[7:9], inputs[7:9]), mask[7:9])
    assert sampler.sample_mask(views, inputs[:, :, :, :2]) is None


@pytest.mark.parametrize('frame_count', [0, -1, 0.5])
def test_invalid_gradient_frame_count_raises(frame_count):
    with pytest.raises(InputError, match='gradient_frames'):
        GradientFrameSampler(frame_count, seed=0)
