_base_ = ['../ucf101_8shot.py']
model = dict(text=dict(_delete_=True, type='CoOpText', num_tokens=16))
