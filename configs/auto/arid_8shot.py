_base_ = ['./folder_8shot.py']
model = dict(backbone=dict(name='ViT-B-16'))
source = dict(format='arid', data_root='data/arid')
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
