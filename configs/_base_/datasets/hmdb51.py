_base_ = ['./folder.py']
source = dict(format='hmdb51', data_root='data/hmdb51', split=1)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
