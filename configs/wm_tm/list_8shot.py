_base_ = [
    '../_base_/models/wm_tm.py',
    '../_base_/backbones/vit_b32.py',
    '../_base_/datasets/list.py',
    '../_base_/schedules/tuned.py',
]
model = dict(backbone=_base_.backbone)
train_dataloader = dict(batch_size=8, dataset=dict(shots=8))
