from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from mmaction.structures import ActionDataSample
from mmengine.dataset import Compose
from PIL import Image

import tests.plugins  # noqa: F401
from mmvp.datasets.transforms import build_transform
from mmvp.engine.runner import build_runner
from mmvp.motion import describe_motion
from mmvp.video.array import ArrayReader
from mmvp.visualization import figures
from mmvp.visualization.inspection import inspect_clip
from mmvp.visualization.panels import build_panels
from mmvp.visualization.tracing import trace_pipeline
from tests.helpers import generate_random_frames
from tests.scenes import draw_clip


def inspect_random_clip(model, frames=2):
    sample = dict(inputs=generate_random_frames(3, frames), data_samples=ActionDataSample())
    return inspect_clip(model.eval(), sample, None, 'clip', {})


def get_panel_titles(clip):
    return [panel.title.partition(',')[0] for panel in build_panels(clip)]


def test_model_without_prompter_has_only_input_panel(tiny_model):
    clip = inspect_random_clip(tiny_model())
    assert get_panel_titles(clip) == ['Model input']
    assert clip.attention is None


def test_watermark_prompt_reports_psnr(tiny_model):
    model = tiny_model(data_preprocessor=dict(type='StaticPrompter', num_frames=2))
    model.data_preprocessor.pattern.data.fill_(0.01)
    clip = inspect_random_clip(model)
    assert get_panel_titles(clip) == ['Model input', 'Prompted', 'Watermark']
    assert clip.prompt.psnr == pytest.approx(40, abs=0.1)


def test_custom_prompter_gets_difference_panel(tiny_model):
    model = tiny_model(data_preprocessor=dict(type='GainPrompter'))
    model.data_preprocessor.gain.data.fill_(0.5)
    clip = inspect_random_clip(model)
    assert get_panel_titles(clip) == ['Model input', 'Prompted', 'Change']
    np.testing.assert_allclose(clip.prompt.frames, clip.inputs / 510, atol=1e-5)


def test_captured_mask_reproduces_prompted_frames(tiny_model, tiny_encoder):
    prompter = dict(type='MaskContextPrompter', encoder=tiny_encoder)
    model = tiny_model(data_preprocessor=prompter, num_frames=2)
    clip = inspect_random_clip(model)
    assert get_panel_titles(clip) == ['Model input', 'Prompted', 'Mask', 'Mask overlay']
    mean_color = model.data_preprocessor.mean.flatten().numpy()
    expected = mean_color + clip.prompt.mask[..., None] * (clip.inputs / 255 - mean_color)
    np.testing.assert_allclose(clip.prompt.frames, expected, atol=1e-5)


def test_inspection_ignores_calls_from_other_threads(tiny_model, tiny_encoder, monkeypatch):
    config = dict(type='MaskContextPrompter', encoder=tiny_encoder)
    model = tiny_model(data_preprocessor=config, num_frames=2).eval()
    sample = dict(inputs=generate_random_frames(1, 2), data_samples=ActionDataSample())
    expected = inspect_clip(model, sample, None, 'clip', {}).prompt.mask
    prompt = model.data_preprocessor.prompt

    def prompt_after_other_thread(frames):
        with ThreadPoolExecutor(1) as executor:
            executor.submit(prompt, 255 - frames).result()
        return prompt(frames)

    monkeypatch.setattr(model.data_preprocessor, 'prompt', prompt_after_other_thread)
    assert np.array_equal(inspect_clip(model, sample, None, 'clip', {}).prompt.mask, expected)


def test_attention_weights_reproduce_summary(tiny_model):
    model = tiny_model(cls_head=dict(type='TrademarkSummarizer'))
    head = model.cls_head
    query, key, _ = head.attention.attention.in_proj_weight.data.chunk(3)
    query.copy_(-4 * key)  # This gives low self-attention and non-uniform frame weights.
    weights = torch.from_numpy(inspect_random_clip(model, frames=3).attention)
    features, _ = model.encode(generate_random_frames(3, 3)[1:2])
    # The value and output projections are initially the identity: the summary is a weighted mean.
    tokens = head.attention.norm(torch.cat([head.trademark[None], features.frames[0]]))
    expected = torch.cat([1 - weights.sum()[None], weights]) @ tokens
    assert weights.sum() > 0.75 and weights.std() > 0.003
    torch.testing.assert_close(expected, head.summarize(features)[0], atol=1e-4, rtol=0)


def test_sampled_frames_match_inspected_view(tiny_config, tiny_model):
    transforms = Compose(tiny_config(views=(4, 3)).test_pipeline).transforms
    indexed_frames = np.tile(np.arange(100, dtype=np.uint8)[:, None, None, None], (1, 8, 8, 3))
    sample, sampled_frames = trace_pipeline(
        transforms, dict(video_reader=ArrayReader(indexed_frames), start_index=0)
    )
    clip = inspect_clip(tiny_model(), sample, sampled_frames, 'clip', {})
    assert sampled_frames.indices.tolist() == [frame[0, 0, 0] for frame in sampled_frames.frames]
    assert sampled_frames.indices.tolist() == clip.inputs[:, 0, 0, 0].tolist()


def test_trace_pipeline_captures_motion_frames(fitted):
    frames = draw_clip('slide', scene=0, frames=5)
    data_info = dict(video_reader=ArrayReader(frames), start_index=0)
    transforms = map(build_transform, fitted[0].pipeline.spec.configs)
    results, sampled_frames = trace_pipeline(transforms, data_info)
    assert sampled_frames.motion_indices.tolist() == [0, 1, 2, 3, 4]
    assert np.array_equal(
        describe_motion(sampled_frames.motion_frames), results['data_samples'].motion
    )


def test_trace_pipeline_supports_upstream_decoder(tiny_config, clips):
    pytest.importorskip('decord')
    transforms = tiny_config().test_pipeline
    data_info = dict(filename=str(next(clips.glob('test/*/*'))), start_index=0)
    _, native_frames = trace_pipeline(Compose(transforms).transforms, data_info)
    transforms[0], transforms[2] = dict(type='DecordInit'), dict(type='DecordDecode')
    _, upstream_frames = trace_pipeline(Compose(transforms).transforms, data_info)
    assert np.abs(np.array(upstream_frames.frames, int) - native_frames.frames).mean() < 2
    assert (native_frames.format_time(25), upstream_frames.format_time(25)) == (
        '1.00 s',
        'frame 26',
    )


@pytest.mark.parametrize('is_deterministic', [True, False])
def test_hook_renders_test_clips_with_target(is_deterministic, tiny_config, tmp_path, monkeypatch):
    rendered_clips, render_image = [], figures.render_image
    monkeypatch.setattr(
        figures,
        'render_image',
        lambda inspection: rendered_clips.append(inspection) or render_image(inspection),
    )
    hook = dict(enable=True, out_dir=str(tmp_path / 'figures'), interval=2)
    options = {'default_hooks.visualization': hook, 'test_dataloader.batch_size': 2}
    config = tiny_config(options, views=(1, 1))
    # An untrained WatermarkPrompter's output can be below rounding error, depending on the seed.
    config.model.data_preprocessor = dict(type='StaticPrompter', num_frames=2)
    if not is_deterministic:
        config.test_dataloader.dataset.pipeline[4] = dict(type='RandomCrop', size=224)
    build_runner(config).test()
    files = sorted((tmp_path / 'figures').iterdir())
    assert [file.name for file in files] == ['00000_test_0.png', '00002_test_0.png']
    assert Image.open(files[0]).format == 'PNG'
    assert [clip.target for clip in rendered_clips] == ['Bouncing', 'Waving']
    assert get_panel_titles(rendered_clips[1]) == ['Original'] * is_deterministic + [
        'Model input',
        'Prompted',
        'Watermark',
    ]
