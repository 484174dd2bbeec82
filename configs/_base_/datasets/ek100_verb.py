_base_ = ['./folder.py']
source = dict(format='ek100_verb', data_root='data/epic-kitchens-100')
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
