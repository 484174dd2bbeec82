"""The experiments of both papers, and their published top-1 accuracies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Row:
    """A method's config, with a model from its `ablations/` and `load_config` overrides.

    `published` follows the order of the table's datasets.
    """

    name: str
    published: tuple[float, ...] = ()
    ablation: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    zero_shot: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    method: str
    datasets: tuple[str, ...]
    rows: tuple[Row, ...]


def _build_wm_table(title: str, *rows: Row, datasets: tuple[str, ...] = ('ucf101',)) -> Table:
    return Table(f'Watermark paper, {title}', 'wm_tm', datasets, rows)


def _build_ev_table(
    title: str, *rows: Row, datasets: tuple[str, ...] = ('hmdb51', 'ssv2', 'arid')
) -> Table:
    return Table(f'EV-CLIP, {title}', 'ev_clip', datasets, rows)


def _set_option(key: str, value: float) -> dict[str, Any]:
    return {'options': {key: value}}


_BACKBONE_TOP1 = {'ViT-B-32': 78.5, 'ViT-B-16': 84.3, 'ViT-L-14': 88.1, 'RN50': 65.7, 'RN101': 67.7}

TABLES = {
    'wm_main': _build_wm_table(
        'Table 2: each prompt',
        Row('middle frame', (38.8, 65.9, 1.0), overrides={'frames': 1}, zero_shot=True),
        Row('mean of frames', (40.7, 68.2, 5.4), zero_shot=True),
        Row('watermark', (44.1, 71.7, 8.3), 'watermark_only'),
        Row('trademark', (51.2, 77.9, 12.1), 'trademark_only'),
        Row('both', (55.6, 84.3, 14.8)),
        datasets=('hmdb51', 'ucf101', 'ek100_verb'),
    ),
    'wm_16_frames': _build_wm_table(
        'Table 3: the comparison with other methods',
        Row('16 frames', (57.9, 86.5), overrides={'frames': 16}),
        datasets=('hmdb51', 'ucf101'),
    ),
    'wm_text': _build_wm_table(
        'Table 4: visual and text prompts',
        Row('visual', (84.3,)),
        Row('text', (81.5,), 'coop'),
        Row('both', (82.4,), 'coop_watermark'),
    ),
    'wm_encoder': _build_wm_table(
        'Table 5: the prompt encoder',
        Row('CNN 128', (84.3,)),
        Row('CNN 256', (83.6,), 'width_256'),
        Row('Omnivore small', (82.8,), 'omnivore_small'),
        Row('Omnivore base', (83.0,), 'omnivore_base'),
    ),
    'wm_decoder': _build_wm_table(
        'Table 6: the prompt decoders',
        Row('static', (81.3,), 'static_prompt'),
        Row('spatial', (82.0,), 'no_mask'),
        Row('spatial and mask', (84.3,)),
    ),
    'wm_head': _build_wm_table(
        'Table 7: pooling over time',
        Row('mean', (71.7,), 'watermark_only'),
        Row('attention and mean', (83.8,), 'attention_pooling'),
        Row('summarizer', (84.3,)),
    ),
    'wm_backbone': _build_wm_table(
        'Table 8: the CLIP encoder',
        *(
            Row(name, (top1,), overrides={'backbone': name})
            for name, top1 in _BACKBONE_TOP1.items()
        ),
    ),
    'ev_shots': _build_ev_table(
        'Figures 4 and 5: shots',
        *(Row(f'{shots} shots', overrides={'shots': shots}) for shots in (2, 4, 8, 16)),
        datasets=('ucf101', 'hmdb51', 'ssv2', 'arid', 'ek100_verb', 'egtea'),
    ),
    'ev_backbone': _build_ev_table(
        'Table II and the ablation of the CLIP encoder',
        *(Row(name, overrides={'backbone': name}) for name in _BACKBONE_TOP1),
    ),
    'ev_temporal': _build_ev_table(
        'Table III: the context prompt against sequence models',
        Row('context prompt'),
        *(
            Row(f'{head} x{depth}', (), head.lower(), _set_option('model.cls_head.depth', depth))
            for head in ('LSTM', 'Transformer')
            for depth in (1, 2, 4)
        ),
    ),
    'ev_video_model': _build_ev_table(
        'the size of the video model',
        Row('tiny', ablation='omnivore_tiny'),
        Row('small'),
        Row('base', ablation='omnivore_base'),
    ),
    'ev_prompts': _build_ev_table(
        'each prompt',
        Row('neither', overrides={'views': (1, 1)}, zero_shot=True),
        Row('mask', ablation='mask_only'),
        Row('context', ablation='context_only'),
        Row('both'),
    ),
    'ev_frames': _build_ev_table(
        'the number of frames',
        *(Row(f'{frames} frames', overrides={'frames': frames}) for frames in (4, 8, 16, 32)),
    ),
    'ev_lambda': _build_ev_table(
        'the weight of the consistency loss',
        *(
            Row(f'lambda {weight:g}', overrides=_set_option('model.consistency_weight', weight))
            for weight in (0.0, 0.01, 0.1, 1.0, 10.0)
        ),
    ),
}
