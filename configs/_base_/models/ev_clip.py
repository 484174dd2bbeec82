_base_ = ['./zero_shot.py']
model = dict(
    data_preprocessor=dict(type='MaskContextPrompter', mask=True, context=True),
    text=dict(templates=['A video of {label}.']),
)
