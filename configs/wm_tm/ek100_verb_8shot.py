_base_ = [
    '../_base_/models/wm_tm.py',
    '../_base_/backbones/vit_b16.py',
    '../_base_/datasets/ek100_verb.py',
    '../_base_/schedules/few_shot.py',
]
model = dict(backbone=_base_.backbone)
train_dataloader = dict(dataset=dict(shots=8))
