# Reads DIR/{train,test}/<Class>/* with the papers' preprocessing. All dataset configs inherit this.
train_dataloader = dict(
    batch_size=64,  # The global batch size, summed over all ranks.
    num_workers=2,
    persistent_workers=True,
    dataset=dict(
        type='FewShotDataset',
        format='folder',
        data_root='data/clips',
        pipeline=[
            dict(type='VideoReaderInit'),
            dict(type='SampleWindow', clip_len=8, window=32),
            dict(type='VideoReaderDecode'),
            dict(type='Resize', scale=(340, 256), keep_ratio=False, interpolation='bicubic'),
            dict(type='RandomCrop', size=224),
            dict(type='FormatShape', input_format='NCTHW'),
            dict(type='PackActionInputs'),
        ],
    ),
)

test_pipeline = [
    dict(type='VideoReaderInit'),
    dict(type='SampleWindow', clip_len=8, window=32, num_clips=1, test_mode=True),
    dict(type='VideoReaderDecode'),
    dict(type='Resize', scale=(340, 256), keep_ratio=False, interpolation='bicubic'),
    dict(type='SpreadCrops', crop_size=224, num_crops=3),
    dict(type='FormatShape', input_format='NCTHW'),
    dict(type='PackActionInputs', meta_keys=('filename', 'clip_name')),
]
centre_pipeline = [
    dict(transform, num_crops=1) if transform['type'] == 'SpreadCrops' else transform
    for transform in test_pipeline
]

test_dataloader = dict(
    batch_size=4,
    num_workers=2,
    # Without padding, distributed testing evaluates each clip exactly once.
    sampler=dict(type='DefaultSampler', shuffle=False, round_up=False),
    dataset=dict(train_dataloader['dataset'], test_mode=True, pipeline=test_pipeline),
)
test_evaluator = [dict(type='AccMetric'), dict(type='PSNR')]
test_cfg = dict(type='FewShotTestLoop')

# Validation runs on the test set after the last epoch, and is not used for model selection.
val_dataloader = dict(
    test_dataloader, dataset=dict(test_dataloader['dataset'], pipeline=centre_pipeline)
)
val_evaluator = test_evaluator
val_cfg = dict(type='FewShotValLoop')
