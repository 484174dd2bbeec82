"""Adapts the shipped 224 px pipelines to a backbone's input size and resize mode."""

from collections.abc import Mapping, Sequence
from typing import Any

DEFAULT_SIZE, DEFAULT_SHORT_SIDE = 224, 256
PAPER_SCALE, WHOLE_CLIP_SCALE = (340, 256), (-1, DEFAULT_SIZE)
SIZE_KEYS = {'Resize': 'scale', 'RandomCrop': 'size', 'SpreadCrops': 'crop_size'}
WATERMARK_STRIDE = 32
# These backbones use the default sizes, so `adapt_input_size` need not import open_clip for them.
DEFAULT_BACKBONES = ('ViT-B-32', 'ViT-B-16', 'ViT-L-14', 'RN50', 'RN101')


def adapt_input_size(model: Mapping[str, Any], pipelines: Sequence[list[dict]]) -> None:
    """Update a `model` config and its `pipelines` in place, unless any size is not the default.

    That condition preserves sizes that the user set, and makes the function idempotent.
    """
    backbone, prompter = model['backbone'], model.get('data_preprocessor') or {}
    if backbone.get('type') != 'CLIPBackbone' or backbone.get('name') in DEFAULT_BACKBONES:
        return
    if not all(map(_has_default_sizes, pipelines)):
        return
    from mmvp.models.backbones import get_backbone_preprocessing

    preprocessing = get_backbone_preprocessing(backbone['name'])
    size, is_squashed = max(preprocessing['size']), preprocessing['resize_mode'] == 'squash'
    if not _supports_size(prompter, size):
        size = DEFAULT_SIZE
    if size == DEFAULT_SIZE and not is_squashed:
        return
    if prompter.get('type') == 'StaticPrompter':
        prompter.setdefault('size', size)
    # Pipelines may share transform objects, so all updates are computed before any is applied.
    transforms = [transform for pipeline in pipelines for transform in pipeline]
    updates = [_compute_update(transform, size, preprocessing) for transform in transforms]
    for transform, update in zip(transforms, updates, strict=True):
        transform.update(update)


def _has_default_sizes(pipeline: Sequence[dict]) -> bool:
    sizes = set()
    for transform in pipeline:
        if (transform_type := transform['type']) in SIZE_KEYS:
            size = transform.get(SIZE_KEYS[transform_type])
            sizes.add(tuple(size) if isinstance(size, list) else size)
        elif 'Crop' in str(transform_type):
            return False
    return DEFAULT_SIZE in sizes and sizes <= {DEFAULT_SIZE, PAPER_SCALE, WHOLE_CLIP_SCALE}


def _supports_size(prompter: Mapping[str, Any], size: int) -> bool:
    match prompter.get('type'):
        case 'MaskContextPrompter':
            return not prompter.get('mask', True)  # The mask decoder's output size is fixed.
        case 'WatermarkPrompter':
            return size % WATERMARK_STRIDE == 0
    return prompter.get('size', size) == size


def _compute_update(transform: dict, size: int, preprocessing: Mapping[str, Any]) -> dict[str, Any]:
    ratio, transform_type = size / DEFAULT_SIZE, transform['type']
    if transform_type == 'VideoReaderDecode' and transform.get('short_side') == DEFAULT_SHORT_SIDE:
        return dict(short_side=round(DEFAULT_SHORT_SIDE * max(ratio, 1)))
    if transform_type != 'Resize':
        return {SIZE_KEYS[transform_type]: size} if transform_type in SIZE_KEYS else {}
    if tuple(transform['scale']) == PAPER_SCALE:
        return dict(scale=tuple(round(side * ratio) for side in PAPER_SCALE))
    update = dict(scale=(-1, size), interpolation=preprocessing['interpolation'])
    if preprocessing['resize_mode'] == 'squash':
        update.update(scale=(size, size), keep_ratio=False)
    return update
