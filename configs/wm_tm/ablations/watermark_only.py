_base_ = ['../ucf101_8shot.py']
model = dict(cls_head=dict(type='MeanPoolingHead'))
