import pytest
import torch
import torch.nn.functional as F

from mmvp.engine.metrics import compute_psnr
from mmvp.models.heads import TrademarkSummarizer
from mmvp.models.prompters import StaticPrompter, WatermarkPrompter
from mmvp.models.text_prompts import CoOpText
from tests.helpers import count_parameters, generate_random_frames


def test_parameter_counts_match_paper():
    prompter = WatermarkPrompter()
    assert [count_parameters(module) for module in prompter.children()] == [14_596, 12_267, 12_281]
    summarizer_parameter_count = count_parameters(TrademarkSummarizer(512))
    assert summarizer_parameter_count == 1_052_160
    prompt_modules = [StaticPrompter(), WatermarkPrompter(mask=False), prompter, CoOpText(512)]
    counts_in_millions = [
        (summarizer_parameter_count + count_parameters(module)) / 1e6 for module in prompt_modules
    ]
    assert counts_in_millions == pytest.approx([2.25, 1.08, 1.09, 1.06], abs=0.007)


@pytest.mark.parametrize('frame_count', [1, 3, 8, 32])
def test_watermark_is_one_pattern_weighted_per_frame(frame_count):
    prompter = WatermarkPrompter()
    video = generate_random_frames(frames=frame_count, size=64) / 255
    latent = prompter.encoder(video)
    assert latent.shape == (2, 128, (frame_count + 1) // 2, 2, 2)
    pattern, mask = prompter.spatial_decoder(latent), prompter.mask_decoder(latent)
    assert pattern.shape == (2, 3, 1, 64, 64)
    assert 0.45 < mask.min() < mask.max() <= 1
    torch.testing.assert_close(
        prompter.compute_watermark(video), pattern * mask[:, :, :frame_count]
    )


def compute_reference_watermark(prompter, video):
    """Implement Table 1 of the paper with torch's standard layers."""

    def run_block(block, x):
        return F.gelu(block.pointwise(F.gelu(block.depthwise(x))))

    latent = video
    for stage, block in enumerate(list(prompter.encoder)[::2]):
        latent = F.max_pool3d(
            run_block(block, latent), (2 if stage == 0 else 1, 2, 2), ceil_mode=True
        )
    pattern = mask = latent
    for stage, block in enumerate(prompter.spatial_decoder.blocks):
        pattern = run_block(block, pattern)
        length = max(pattern.shape[2] // 2, 1) if stage < 3 else 1
        pattern = F.adaptive_max_pool3d(pattern, (length, *pattern.shape[3:]))
    for block in list(prompter.mask_decoder)[:-1]:
        mask = run_block(block, mask)
    return pattern * mask.sigmoid()[:, :, : video.shape[2]]


@pytest.mark.parametrize('frame_count', [1, 5, 8, 14, 48])
def test_outputs_and_gradients_match_reference_layers(frame_count):
    torch.manual_seed(frame_count)
    prompter = WatermarkPrompter().double()
    for name, parameter in prompter.named_parameters():
        if name.endswith('bias'):
            parameter.data.normal_(std=0.3)
    video = torch.rand(2, 3, frame_count, 32, 64, dtype=torch.double)
    video[0, :, :, :16] = 0  # Constant rows produce ties in max pooling.
    actual, expected = (
        prompter.compute_watermark(video),
        compute_reference_watermark(prompter, video),
    )
    with torch.no_grad():
        torch.testing.assert_close([actual, prompter.compute_watermark(video)], [expected] * 2)
    output_gradient, parameters = torch.randn_like(video), list(prompter.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(output, parameters, output_gradient) for output in (actual, expected))
    )


@pytest.mark.parametrize('seed', range(5))
def test_initial_watermark_is_small_and_depends_on_input(seed):
    torch.manual_seed(seed)
    prompter = WatermarkPrompter()
    bright_clip = generate_random_frames(clips=1, size=64) / 255
    bright_watermark, dark_watermark = prompter.compute_watermark(
        torch.cat([bright_clip, bright_clip / 4])
    )
    assert 50 < compute_psnr(bright_watermark.square().mean().item()) < 80
    assert (bright_watermark - dark_watermark).norm() > 0.3 * bright_watermark.norm()
    bright_watermark.sum().backward()
    assert prompter.encoder[0].depthwise.weight.grad.abs().max() > 1e-2


def test_pixels_are_clamped_before_normalization():
    prompter = StaticPrompter(num_frames=1, size=2)
    prompter.pattern.data[:] = torch.tensor([[0.2, -0.2], [0.2, -0.2]])
    frames = torch.tensor([[255, 0], [51, 102]], dtype=torch.uint8).expand(1, 3, 1, 2, 2)
    red_channel = prompter.prompt(frames).pixels[0, 0, 0]
    torch.testing.assert_close(red_channel, (torch.tensor([[1, 0], [0.4, 0.2]]) - 0.485) / 0.229)
