# The `auto` pipeline and text templates with an unfitted head, as in `mmvp eval` without --model.
_base_ = [
    '../_base_/models/auto.py',
    '../_base_/backbones/vit_b32.py',
    '../_base_/datasets/folder_whole_clip.py',
]
model = dict(backbone=_base_.backbone, cls_head=dict(type='MeanPoolingHead'))
train_dataloader = None
