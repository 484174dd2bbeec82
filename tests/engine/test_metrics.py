import math

import pytest
import torch
from mmaction.registry import METRICS


def evaluate_psnr(model, offset=None):
    if offset is not None:
        model.data_preprocessor.pattern.data.fill_(offset)
    clips = [torch.full((1, 3, 8, 224, 224), level, dtype=torch.uint8) for level in (100, 255)]
    metric = METRICS.build(dict(type='PSNR'))
    with torch.no_grad():
        metric.process(None, [sample.to_dict() for sample in model.test_step(dict(inputs=clips))])
    return metric.evaluate(2)


def test_psnr_is_computed_after_clipping(tiny_model):
    # An offset of 0.01 gives a PSNR of 40 dB in the gray clip, and clips to 0 in the white clip.
    metrics = evaluate_psnr(tiny_model(data_preprocessor=dict(type='StaticPrompter')), offset=0.01)
    assert metrics == pytest.approx({'prompt/psnr': 43.01, 'prompt/worst_psnr': 40}, abs=0.01)


def test_psnr_is_infinite_without_prompter(tiny_model):
    assert evaluate_psnr(tiny_model())['prompt/psnr'] == math.inf
