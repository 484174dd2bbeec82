import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from transformers import VJEPA2Model, XCLIPModel

from mmvp.errors import InputError, WeightsError
from mmvp.models.backbones.video_transformers import (
    VJEPA2_NAME,
    XCLIP_NAME,
    VJEPA2Network,
    XCLIPNetwork,
    normalize_imagenet,
)
from mmvp.models.extractors import VJEPA2Extractor
from tests.helpers import generate_random_frames


@torch.no_grad()
def test_vjepa2_network_matches_transformers_block_output(tiny_video_model_directories):
    directory = tiny_video_model_directories[VJEPA2_NAME]
    video = normalize_imagenet(generate_random_frames(frames=4, size=64) / 255)
    reference, outputs = VJEPA2Model.from_pretrained(directory, crop_size=64), []
    reference.encoder.layer[2].register_forward_hook(lambda *args: outputs.append(args[2][0]))
    reference(video.transpose(1, 2), skip_predictor=True)
    tokens = VJEPA2Network(str(directory), depth=3, size=64)(video)
    assert tokens.shape == (2, 64, 2, 4, 4)
    assert_close(tokens.flatten(2).mT, F.layer_norm(outputs[0], (64,)))


@torch.no_grad()
def test_xclip_network_matches_transformers(tiny_video_model_directories):
    directory = tiny_video_model_directories[XCLIP_NAME]
    video = normalize_imagenet(generate_random_frames() / 255)
    reference = XCLIPModel.from_pretrained(directory).vision_model
    expected = reference(video.transpose(1, 2).flatten(0, 1)).pooler_output
    assert_close(XCLIPNetwork(str(directory))(video).flatten(0, 1), expected)


def test_foreground_pooling_follows_token_energy(tiny_video_models):
    extractor = VJEPA2Extractor(depth=1, size=32)
    crop, energy = generate_random_frames(1, 4, 32), torch.zeros(1, 2, 2, 2)
    features = extractor(crop.movedim(1, -1), energy)
    assert_close(features['vjepa2_foreground'], features['vjepa2_mean'])
    energy[0, 1, 0, 1] = 9
    tokens = extractor.encoder.run(normalize_imagenet(crop / 255))
    expected = (8 * tokens[:, :, 1, 0, 1] + 0.05 * tokens.sum((2, 3, 4))) / 8.4
    assert_close(extractor(crop.movedim(1, -1), energy)['vjepa2_foreground'], expected)


@pytest.mark.parametrize('prompter', ['WatermarkPrompter', 'MaskContextPrompter'])
def test_vjepa2_is_a_prompt_encoder(prompter, tiny_model, tiny_video_models):
    encoder = dict(type='VJEPA2Encoder', depth=1)
    model = tiny_model(data_preprocessor=dict(type=prompter, encoder=encoder), num_frames=3)
    frames = generate_random_frames(1, frames=3)
    assert model.data_preprocessor.encoder(frames / 255).shape == (1, 64, 2, 7, 7)
    model(frames)[0, 0].backward()
    assert any(parameter.grad.any() for parameter in model.parameters())


def test_invalid_depth_size_and_directory_are_named(tiny_video_models, tmp_path):
    with pytest.raises(WeightsError, match='depth must be 1 to 20, not 21'):
        VJEPA2Extractor(depth=21)
    with pytest.raises(WeightsError, match=r'config\.json'):
        VJEPA2Extractor(name=str(tmp_path))
    with pytest.raises(InputError, match=r'size=64, but the input is \[32, 32\]'):
        VJEPA2Extractor(depth=1, size=64)(torch.zeros(1, 2, 32, 32, 3), torch.zeros(1, 1, 2, 2))
