_base_ = ['./folder_8shot.py']
model = dict(backbone=dict(name='ViT-B-16'))
source = dict(format='ek100_verb', data_root='data/epic-kitchens-100')
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
