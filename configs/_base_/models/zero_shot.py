_base_ = ['../runtime.py']
model = dict(
    type='CLIPRecognizer',
    data_preprocessor=dict(type='Prompter'),
    cls_head=dict(type='MeanPoolingHead'),
    text=dict(type='TemplateText', templates=['A video of {label}']),
)
