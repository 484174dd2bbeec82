_base_ = ['./zero_shot.py', '../texts/ensemble.py']
model = dict(
    cls_head=dict(type='CueFusionHead'), text=_base_.label_text, normalization='clip', amp=False
)
