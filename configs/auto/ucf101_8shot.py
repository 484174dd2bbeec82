_base_ = ['./folder_8shot.py']
model = dict(backbone=dict(name='ViT-B-16'))
source = dict(format='ucf101', data_root='data/ucf101')
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
