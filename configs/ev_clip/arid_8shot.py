_base_ = [
    '../_base_/models/ev_clip.py',
    '../_base_/backbones/vit_b16.py',
    '../_base_/encoders/omnivore_small.py',
    '../_base_/datasets/arid.py',
    '../_base_/schedules/few_shot.py',
]
model = dict(
    backbone=_base_.backbone,
    data_preprocessor=dict(encoder=_base_.encoder),
    consistency_weight=0.1,
)
train_dataloader = dict(batch_size=2, dataset=dict(shots=8))
test_pipeline = _base_.centre_pipeline
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(max_epochs=400)
optim_wrapper = dict(optimizer=dict(lr=2e-4))
auto_scale_lr = dict(base_batch_size=2)
