backbone = dict(type='CLIPBackbone', name='ViT-B-32')
