_base_ = [
    '../_base_/models/ev_clip.py',
    '../_base_/backbones/vit_b16.py',
    '../_base_/encoders/omnivore_small.py',
    '../_base_/datasets/ek100_verb.py',
    '../_base_/schedules/few_shot.py',
]
model = dict(
    backbone=_base_.backbone,
    data_preprocessor=dict(encoder=_base_.encoder),
    consistency_weight=0.1,
)
train_dataloader = dict(
    dataset=dict(
        shots=8,
        pipeline=[
            dict(transform, window=64) if transform.type == 'SampleWindow' else transform
            for transform in _base_.train_dataloader.dataset.pipeline
        ],
    )
)
test_pipeline = centre_pipeline = [
    dict(transform, window=64) if transform.type == 'SampleWindow' else transform
    for transform in _base_.centre_pipeline
]
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
