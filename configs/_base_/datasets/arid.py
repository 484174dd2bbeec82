_base_ = ['./folder.py']
source = dict(format='arid', data_root='data/arid', split=1)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
