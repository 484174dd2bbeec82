import pytest
import torch
import torch.nn.functional as F

from mmvp.models import Features
from mmvp.models.heads import LSTMHead, TrademarkSummarizer, TransformerHead
from tests.helpers import count_parameters


@pytest.fixture
def frames():
    torch.manual_seed(0)
    return torch.randn(3, 8, 128)


def randomize_parameters(head):
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return head


def test_summarizer_matches_first_token_of_full_self_attention(frames):
    head = randomize_parameters(TrademarkSummarizer(128))
    reference_attention = torch.nn.MultiheadAttention(128, 2, batch_first=True)
    reference_attention.load_state_dict(head.attention.attention.state_dict())
    tokens = head.attention.norm(torch.cat([head.trademark.expand(3, 1, -1), frames], dim=1))
    expected = reference_attention(tokens, tokens, tokens)[0][:, 0]
    torch.testing.assert_close(head.summarize(Features(frames)), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize('use_positions', [False, True])
def test_summarizer_is_order_invariant_without_positions(frames, use_positions):
    head = randomize_parameters(TrademarkSummarizer(128, positions=use_positions))
    forward_summary, reversed_summary = (
        head.summarize(Features(x)) for x in (frames, frames.flip(1))
    )
    assert torch.allclose(forward_summary, reversed_summary, atol=1e-4) != use_positions


@pytest.mark.parametrize(('residual', 'min_cosine'), [(False, 0.9), (True, 0.9999)])
def test_initial_summarizer_approximates_mean_pooling(frames, residual, min_cosine):
    summary = TrademarkSummarizer(128, residual=residual).summarize(Features(frames))
    assert F.cosine_similarity(summary, frames.mean(dim=1)).min() > min_cosine


@pytest.mark.parametrize(
    ('head_class', 'parameters_per_layer'), [(LSTMHead, 2_101_248), (TransformerHead, 3_152_384)]
)
def test_parameter_count_grows_linearly_with_depth(head_class, parameters_per_layer):
    assert (
        count_parameters(head_class(512, depth=3)) - count_parameters(head_class(512))
        == 2 * parameters_per_layer
    )
