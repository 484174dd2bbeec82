_base_ = [
    '../_base_/models/zero_shot.py',
    '../_base_/backbones/vit_b32.py',
    '../_base_/datasets/folder.py',
]
model = dict(backbone=_base_.backbone)
train_dataloader = None
