_base_ = ['./zero_shot.py']
model = dict(
    data_preprocessor=dict(type='WatermarkPrompter'),
    cls_head=dict(type='TrademarkSummarizer'),
)
