# Class directories with one deterministic view per clip: uniform sampling, exposure correction and
# an unchanged aspect ratio. Zero-shot CLIP is more accurate with this pipeline than with the
# papers' pipeline.
_base_ = ['./folder.py']
test_pipeline = [
    dict(type='VideoReaderInit'),
    dict(type='SampleWholeClip', clip_len=8),
    dict(type='VideoReaderDecode', short_side=256),
    dict(type='CorrectExposure'),
    dict(type='Resize', scale=(-1, 224), interpolation='bicubic'),
    dict(type='SpreadCrops', crop_size=224, num_crops=1),
    dict(type='FormatShape', input_format='NCTHW'),
    dict(type='PackActionInputs', meta_keys=('filename', 'clip_name')),
]
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
