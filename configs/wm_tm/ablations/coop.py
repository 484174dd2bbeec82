_base_ = ['../ucf101_8shot.py']
model = dict(
    data_preprocessor=dict(type='Prompter'),
    text=dict(_delete_=True, type='CoOpText', num_tokens=16),
)
