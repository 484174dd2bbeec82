_base_ = ['./folder.py']
source = dict(format='ucf101', data_root='data/ucf101', split=1)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=source)
