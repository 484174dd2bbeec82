_base_ = ['./folder.py']
source = dict(format='egtea', data_root='data/egtea', split=1)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
