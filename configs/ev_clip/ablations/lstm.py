_base_ = ['../hmdb51_8shot.py']
model = dict(data_preprocessor=dict(context=False), cls_head=dict(type='LSTMHead', depth=1))
