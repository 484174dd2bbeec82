# This is EV-CLIP's training schedule. The watermark paper specifies no schedule.
train_cfg = dict(type='FewShotTrainLoop', max_epochs=500)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=4e-4, weight_decay=0.05))
param_scheduler = [dict(type='WarmupCosineLR', warmup=1, factor=0.05, convert_to_iter_based=True)]
auto_scale_lr = dict(enable=False, base_batch_size=64)
