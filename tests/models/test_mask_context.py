import math

import numpy as np
import pytest
import torch
from scipy.special import erf

from mmvp.errors import InputError
from mmvp.models import Features
from mmvp.models.prompters import Prompted, Prompter, StaticPrompter
from mmvp.models.prompters.mask_context import ContextGenerator, MaskContextPrompter
from mmvp.models.prompters.mask_generator import (
    MaskGenerator,
    _build_patch_expansion,
    normalize_mask,
)
from mmvp.models.training import compute_consistency_loss
from tests.helpers import count_parameters, generate_random_frames


@pytest.fixture
def model(tiny_model, tiny_encoder):
    return tiny_model(data_preprocessor=dict(type='MaskContextPrompter', encoder=tiny_encoder))


def test_prompters_declare_framewise_and_pixel_properties(tiny_encoder):
    class ReversingPrompter(Prompter):
        def prompt(self, frames):
            return Prompted(self.normalize(frames.flip(2) / 255))

    for prompter, expected in [
        (Prompter(), (True, False)),
        (ReversingPrompter(), (False, True)),
        (StaticPrompter(size=2), (False, True)),
        (MaskContextPrompter(tiny_encoder, dim=8), (False, True)),
        (MaskContextPrompter(tiny_encoder, dim=8, mask=False), (False, False)),
    ]:
        assert (prompter.is_framewise, prompter.modifies_pixels) == expected


def test_parameter_counts_match_reference_implementation():
    assert count_parameters(MaskGenerator(768, length=4)) == 5_660_845
    assert count_parameters(ContextGenerator(768, 512)) == 394_241


def test_normalize_mask_applies_softmax_and_min_max_scaling():
    # Clip 0 has probabilities 0.1 to 0.4. Clip 1 checks that clips are normalized independently.
    logits = torch.tensor([[[1, 2], [3, 4]], [[9, 1], [5, 1]]]).log()
    expected = torch.tensor([[[0, 1 / 3], [2 / 3, 1]], [[1, 0], [0.5, 0]]])
    torch.testing.assert_close(normalize_mask(logits), expected)


def test_normalize_mask_is_accurate_for_fp16_logits():
    logits = torch.randn(1, 224, 224, generator=torch.Generator().manual_seed(0)).half()
    weights = np.exp(logits.double().numpy())
    expected = (weights - weights.min()) / (weights.max() - weights.min())
    np.testing.assert_allclose(normalize_mask(logits), expected, atol=1e-4)


@pytest.mark.parametrize('seed', range(3))
def test_transparent_initialization_is_near_one_and_has_gradients(seed):
    torch.manual_seed(seed)
    generator = MaskGenerator(768, length=4)
    generator.initialize_transparent()
    mask = generator(torch.randn(1, 768, 4, 7, 7))
    assert mask.min() == 0 and mask.mean() > 0.9
    mask.mean().backward()
    assert all(parameter.grad.any() for parameter in generator.merge_time.parameters())


def test_patch_expansion_preserves_patch_positions():
    expansion, grid = _build_patch_expansion(8, factor=2), torch.zeros(1, 3, 3, 8)
    grid[0, 1, 2] = torch.arange(8.0)
    changed_positions = expansion(grid)[0].abs().sum(dim=-1).nonzero().tolist()
    assert changed_positions == [[2, 4], [2, 5], [3, 4], [3, 5]]


@torch.no_grad()
def test_mask_multiplies_every_normalized_frame(model):
    prompter, frames = model.data_preprocessor, generate_random_frames()
    mask = prompter.mask_generator(prompter.encoder(frames / 255))
    assert mask.shape == (2, 224, 224)
    green_channel = (frames[:, 1, 5] / 255 - 0.456) / 0.224
    torch.testing.assert_close(prompter.prompt(frames).pixels[:, 1, 5], green_channel * mask)


@torch.no_grad()
def test_video_embedding_is_mean_of_context_and_frames(model):
    prompter, frames = model.data_preprocessor, generate_random_frames(clips=1)
    generator = prompter.context_generator
    assert generator.alpha.item() == pytest.approx(0.001)
    generator.alpha.fill_(3)
    pooled_latent = prompter.encoder(frames / 255)[0].numpy().reshape(64, -1).mean(axis=1)
    projection = generator.projection[0].weight.numpy() @ pooled_latent
    activation = projection * (1 + erf(projection / math.sqrt(2))) / 2
    context = 3 * (activation - activation.mean()) / np.sqrt(activation.var() + 1e-5)
    video_embedding = (context + model.encode(frames)[0].frames[0].numpy().sum(axis=0)) / 9
    expected = (
        model.get_text_embeddings().numpy() @ video_embedding / np.linalg.norm(video_embedding)
    )
    np.testing.assert_allclose(model(frames)[0], expected, atol=1e-4)


def test_consistency_loss_averages_over_batch_before_logarithm():
    # The frame embeddings are parallel in clip 0 and orthogonal in clip 1: the mean cosine is 0.5.
    frames = torch.tensor([[[2.0, 0], [5, 0]], [[3, 0], [0, 1]]])
    assert compute_consistency_loss(frames).item() == pytest.approx(-2 * math.log(0.75) / 4)


def test_consistency_loss_is_weighted_and_excludes_context(tiny_model):
    features = Features(torch.eye(64)[None, :2], context=torch.ones(1, 64))
    losses = tiny_model(consistency_weight=0.1).loss(features, torch.tensor([0]))
    assert losses['loss_consistency'].item() == pytest.approx(0.1 * -2 * math.log(0.5) / 4)


def test_frame_count_mismatch_names_config_key(model):
    with pytest.raises(InputError, match=r'model\.num_frames'):
        model(generate_random_frames(frames=4))
