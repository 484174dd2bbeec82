# One end-to-end epoch backpropagates through two frames per clip. The layers after CLIP then
# train on the features cached during that epoch.
_base_ = ['./few_shot.py']
train_cfg = dict(
    max_epochs=1, gradient_frames=2, final_fit=dict(steps=100, lr=2e-4, warmup=15, smoothing=0.01)
)
param_scheduler = [dict(type='WarmupCosineLR', warmup=0, convert_to_iter_based=True)]
auto_scale_lr = dict(base_batch_size=8)
