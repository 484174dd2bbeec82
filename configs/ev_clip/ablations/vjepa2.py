_base_ = ['../hmdb51_8shot.py']
model = dict(data_preprocessor=dict(encoder=dict(_delete_=True, type='VJEPA2Encoder', depth=20)))
