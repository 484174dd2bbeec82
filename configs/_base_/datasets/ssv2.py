_base_ = ['./folder.py']
source = dict(format='ssv2', data_root='data/sthv2')
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
