_base_ = ['../hmdb51_8shot.py']
model = dict(data_preprocessor=dict(context=False))
