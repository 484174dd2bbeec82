"""Token merging (Bolya et al., 2023), guided by the class token's attention."""

import torch
import torch.nn.functional as F
from torch import Tensor


def merge_tokens(
    tokens: Tensor, sizes: Tensor | None, keys: Tensor, attention: Tensor, keep_count: int
) -> tuple[Tensor, Tensor]:
    """Reduce (B, N, C) `tokens` and their (B, 1, N) `sizes` to `keep_count`, class token first.

    A token is kept if its `attention`, (B, 1, N), is high and its key, in (B, N, K) `keys`, is
    dissimilar to the keys with higher attention. Other tokens merge into the nearest kept token.
    """
    class_token, tokens, attention = tokens[:, :1], tokens[:, 1:], attention[..., 1:]
    sizes = torch.ones_like(attention) if sizes is None else sizes[..., 1:]
    keys = F.normalize(keys[:, 1:], dim=2)
    similarity = keys @ keys.mT
    distance = 1 - similarity.masked_fill(attention <= attention.mT, -1).amax(dim=2)
    kept_indices = (distance * attention[:, 0]).topk(keep_count - 1).indices

    indices = torch.arange(keep_count - 1, device=kept_indices.device)
    target_indices = similarity.gather(
        2, kept_indices[:, None].expand(-1, keys.shape[1], -1)
    ).argmax(dim=2)
    # A kept token is assigned to itself, even if another token has an equal key.
    target_indices = target_indices.scatter(1, kept_indices, indices.expand_as(kept_indices))
    assignment = (target_indices[:, None] == indices[:, None]) * sizes
    sizes = assignment.sum(dim=2, keepdim=True)
    weights = assignment / sizes
    # Averaging reduces the norm, which would let later residual updates dominate the token.
    norms = weights @ tokens.norm(dim=2, keepdim=True)
    merged_tokens = (F.normalize(weights @ tokens, dim=2) * norms).to(class_token.dtype)
    return torch.cat([class_token, merged_tokens], dim=1), F.pad(sizes.mT, (1, 0), value=1.0)
