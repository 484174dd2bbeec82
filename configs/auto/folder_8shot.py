_base_ = [
    '../_base_/models/auto.py',
    '../_base_/backbones/vit_b32.py',
    '../_base_/datasets/folder_whole_clip.py',
]
model = dict(backbone=_base_.backbone)

test_pipeline = [
    dict(type='VideoReaderInit'),
    dict(type='SampleWholeClip', clip_len=8, motion_frames=33),
    dict(type='VideoReaderDecode', short_side=256),
    dict(type='MeasureMotion'),
    dict(type='CorrectExposure'),
    dict(type='Resize', scale=(-1, 224), interpolation='bicubic'),
    dict(type='SpreadCrops', crop_size=224, num_crops=1),
    dict(type='FormatShape', input_format='NCTHW'),
    dict(
        type='PackActionInputs',
        meta_keys=('filename', 'clip_name'),
        algorithm_keys=('motion', 'background', 'activity'),
    ),
]
train_dataloader = dict(dataset=dict(shots=8, pipeline=test_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))

train_cfg = dict(type='ClosedFormLoop')
optim_wrapper = dict()  # No optimizer is used, but the Runner rejects `optim_wrapper=None`.
