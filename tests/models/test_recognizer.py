import pytest
import torch
from mmaction.structures import ActionDataSample
from mmengine.runner.checkpoint import load_state_dict

from mmvp.errors import CheckpointError
from mmvp.models import description
from tests.helpers import generate_random_frames

PROMPTERS = {
    'none': dict(type='Prompter'),
    'watermark': dict(type='WatermarkPrompter'),
    'watermark from a frozen encoder': dict(type='WatermarkPrompter', encoder=...),
    'static': dict(type='StaticPrompter'),
    'mask': dict(type='MaskContextPrompter', context=False, encoder=...),
    'context': dict(type='MaskContextPrompter', mask=False, encoder=...),
    'mask and context': dict(type='MaskContextPrompter', encoder=...),
}
HEADS = [
    dict(type='MeanPoolingHead'),
    dict(type='TrademarkSummarizer'),
    dict(type='TrademarkSummarizer', positions=True),
    dict(type='AttentionPoolingHead', depth=2),
    dict(type='CueFusionHead'),
    dict(type='LSTMHead', depth=2),
    dict(type='TransformerHead', depth=2),
]
WM_TM_CONFIG = dict(data_preprocessor=PROMPTERS['watermark'], cls_head=HEADS[1])


@pytest.fixture
def prompter(request, tiny_encoder):
    return {
        key: tiny_encoder if value is ... else value
        for key, value in PROMPTERS[request.param].items()
    }


def build_samples(*labels):
    return [ActionDataSample().set_gt_label(label) for label in labels]


@pytest.mark.parametrize('prompter', PROMPTERS, indirect=True)
@pytest.mark.parametrize('head', HEADS, ids=str)
def test_every_prompter_trains_with_every_head(prompter, head, tiny_model):
    torch.manual_seed(0)
    config = dict(data_preprocessor=prompter, cls_head=head, num_frames=2)
    model, frames = tiny_model(**config), generate_random_frames(frames=2)
    loss = model(frames, build_samples(0, 2), mode='loss')['loss_cls']
    if parameters := list(model.parameters()):
        loss.backward()
        assert all(parameter.grad.isfinite().all() for parameter in parameters)
        norm = min(torch.nn.utils.clip_grad_norm_(parameters, 1).item(), 1)
        # A small gradient needs a larger `lr` for a decrease that float32 resolves.
        torch.optim.SGD(parameters, lr=1e-4 / norm**2).step()
        assert model(frames, build_samples(0, 2), mode='loss')['loss_cls'] < loss
    reloaded_model = tiny_model(**config, classes=())
    reloaded_model.load_state_dict(model.state_dict())
    torch.testing.assert_close(reloaded_model.eval()(frames), model.eval()(frames))


@pytest.mark.parametrize('prompter', ['watermark', 'mask and context'], indirect=True)
def test_mixed_precision_is_close_and_finite(prompter, tiny_model, monkeypatch):
    model = tiny_model(data_preprocessor=prompter, num_frames=2, consistency_weight=0.1)
    frames = generate_random_frames(clips=1, frames=2)
    fp32_logits = model(frames)
    monkeypatch.setattr('mmvp.models.recognizer.get_amp_dtype', lambda device: torch.bfloat16)
    bf16_logits = model(frames)
    assert bf16_logits.dtype == torch.float32
    assert 0 < (bf16_logits - fp32_logits).abs().max() < 0.2
    model.parse_losses(model(frames, build_samples(1), mode='loss'))[0].backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@torch.no_grad()
def test_views_are_averaged_as_probabilities(tiny_model):
    model = tiny_model(**WM_TM_CONFIG).eval()
    views = generate_random_frames(clips=10, frames=2) // torch.arange(1, 11).byte().view(
        10, 1, 1, 1, 1
    )
    results = model.test_step(dict(inputs=list(views.split(5)), data_samples=build_samples(0, 1)))
    expected = model(views).softmax(dim=1)[5:].mean(dim=0)
    torch.testing.assert_close(results[1].pred_score, expected)
    assert results[1].pred_label == expected.argmax()


def test_frozen_weights_are_hidden_but_follow_dtype(tiny_model):
    model = tiny_model(**WM_TM_CONFIG)
    model(generate_random_frames(frames=2)).sum().backward()
    assert all(parameter.grad is None for parameter in model.backbone.network.parameters())
    assert not any('backbone' in name for name in model.state_dict())
    assert model.double().backbone.network.visual.proj.dtype == torch.float64


@pytest.mark.parametrize(
    ('config_overrides', 'message'),
    [
        (dict(classes=['Bouncing', 'Spinning', 'Diving']), 'other classes.*Diving'),
        (dict(classes=['Spinning', 'Bouncing', 'Waving']), 'another order'),
        (dict(cls_head=dict(type='MeanPoolingHead')), 'cls_head.type'),
        (dict(cls_head=dict(type='TrademarkSummarizer', residual=True)), 'residual'),
        (dict(text=dict(type='TemplateText', templates=['{label}'])), 'templates'),
        (dict(normalization='clip'), 'normalization'),
    ],
)
def test_mmengine_loader_rejects_mismatched_model(config_overrides, message, tiny_model):
    with pytest.raises(CheckpointError, match=message):
        load_state_dict(
            tiny_model(**WM_TM_CONFIG | config_overrides), tiny_model(**WM_TM_CONFIG).state_dict()
        )


def test_different_frozen_weights_of_same_shape_are_rejected(tiny_model, make_tiny_clip):
    from tests.helpers import build_model

    with pytest.raises(CheckpointError, match='its backbone is'):
        build_model(make_tiny_clip(seed=1)).load_state_dict(tiny_model().state_dict())


def test_partial_foreign_and_newer_state_dicts_are_rejected(tiny_model, monkeypatch):
    model = tiny_model(**WM_TM_CONFIG)
    state = model.state_dict()
    with pytest.raises(CheckpointError, match=r'trademark is \[3\]'):
        load_state_dict(model, state | {'cls_head.trademark': torch.zeros(3)})
    del state['cls_head.trademark']
    with pytest.raises(CheckpointError, match='in the model only'):
        load_state_dict(model, state)
    with pytest.raises(CheckpointError, match='not saved by mmvp'):
        load_state_dict(model, {'fc.weight': torch.zeros(1)})
    with monkeypatch.context() as patch:
        patch.setattr(description, 'FORMAT_VERSION', 2)
        newer_state = model.state_dict()
    with pytest.raises(CheckpointError, match='upgrade mmvp'):
        load_state_dict(model, newer_state)
