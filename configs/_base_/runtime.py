custom_imports = dict(imports=['mmvp.plugin'])
default_scope = 'mmaction'

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=10, ignore_last=False),
    checkpoint=dict(type='PromptCheckpointHook', interval=1, max_keep_ckpts=2),
    visualization=dict(type='ClipVisualizationHook', enable=False),
)
# Workers start by Python's default method unless `mp_cfg` sets `mp_start_method`.
env_cfg = dict(mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend='nccl'))
model_wrapper_cfg = dict(type='mmaction.Replica')
visualizer = dict(type='ActionVisualizer', vis_backends=[dict(type='LocalVisBackend')])

# `randomness` is unset, because MMAction2's train.py ignores --seed if that key is set.
load_from = None
resume = False
