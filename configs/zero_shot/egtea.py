_base_ = [
    '../_base_/models/zero_shot.py',
    '../_base_/backbones/vit_b16.py',
    '../_base_/datasets/egtea.py',
]
model = dict(backbone=_base_.backbone)
train_dataloader = None
