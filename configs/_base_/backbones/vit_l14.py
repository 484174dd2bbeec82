backbone = dict(type='CLIPBackbone', name='ViT-L-14')
