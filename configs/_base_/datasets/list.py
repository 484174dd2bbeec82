# Reads MMAction2's list files. The paths below are relative to `data_root`.
_base_ = ['./folder.py']
source = dict(format='list', data_root='data/clips', label_file='labels.txt')
train_dataloader = dict(dataset=dict(source, ann_file='train.txt'))
val_dataloader = test_dataloader = dict(dataset=dict(source, ann_file='test.txt'))
