_base_ = ['../ucf101_8shot.py']
model = dict(cls_head=dict(positions=True, residual=True))
