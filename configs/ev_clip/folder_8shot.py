# EV-CLIP for a CPU and a short schedule. It differs from the paper in its encoder, preprocessing,
# templates and mask initialization.
_base_ = [
    '../_base_/models/ev_clip.py',
    '../_base_/backbones/vit_b32.py',
    '../_base_/encoders/swin_tiny.py',
    '../_base_/texts/ensemble.py',
    '../_base_/datasets/folder_whole_clip.py',
    '../_base_/schedules/tuned.py',
]
model = dict(
    backbone=_base_.backbone,
    data_preprocessor=dict(encoder=_base_.encoder, start_clear=True),
    text=_base_.label_text,
    normalization='clip',
    consistency_weight=0.1,
)
train_dataloader = dict(batch_size=8, dataset=dict(shots=8))
# The context prompt is warm-started, and then trains jointly with the mask.
train_cfg = dict(final_fit=None, warm_start=dict(steps=200, lr=3e-2, weight_decay=0.5))
