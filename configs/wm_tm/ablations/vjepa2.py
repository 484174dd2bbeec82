_base_ = ['../ucf101_8shot.py']
model = dict(data_preprocessor=dict(encoder=dict(type='VJEPA2Encoder', depth=20)))
