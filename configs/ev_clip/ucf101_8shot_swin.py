# Uses an ImageNet Swin-T instead of Omnivore, whose weights have a non-commercial license.
_base_ = [
    '../_base_/models/ev_clip.py',
    '../_base_/backbones/vit_b16.py',
    '../_base_/encoders/swin_tiny.py',
    '../_base_/datasets/ucf101.py',
    '../_base_/schedules/few_shot.py',
]
model = dict(
    backbone=_base_.backbone,
    data_preprocessor=dict(encoder=_base_.encoder),
    consistency_weight=0.0,
)
train_dataloader = dict(dataset=dict(shots=8))
test_pipeline = _base_.centre_pipeline
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
