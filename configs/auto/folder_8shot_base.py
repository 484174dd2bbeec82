# The `base` preset: CLIP, X-CLIP and V-JEPA 2 on crops around the motion, and optical flow.
_base_ = ['./folder_8shot.py']
model = dict(
    extractors=[dict(type='VJEPA2Extractor'), dict(type='XCLIPExtractor')],
    cls_head=dict(
        type='RidgeFusionHead',
        kernel_weights=dict(motion=1, vjepa2_foreground=1, vjepa2_trend=1, xclip=2),
    ),
)
open_set_feature = 'xclip'  # `mmvp fit` rejects unknown clips by this embedding.

test_pipeline = [
    dict(type='VideoReaderInit'),
    dict(type='SampleWholeClip', clip_len=8, motion_frames=33),
    dict(type='VideoReaderDecode', short_side=256),
    dict(type='CropMotion', size=128, frame_count=16),
    dict(type='MeasureMotion'),
    dict(type='CorrectExposure'),
    dict(type='Resize', scale=(-1, 224), interpolation='bicubic'),
    dict(type='SpreadCrops', crop_size=224, num_crops=1),
    dict(type='FormatShape', input_format='NCTHW'),
    dict(
        type='PackActionInputs',
        meta_keys=('filename', 'clip_name'),
        algorithm_keys=('motion', 'background', 'activity', 'motion_crop', 'token_energy'),
    ),
]
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
