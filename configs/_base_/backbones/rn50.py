backbone = dict(type='CLIPBackbone', name='RN50')
