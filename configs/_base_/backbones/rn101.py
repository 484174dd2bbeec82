backbone = dict(type='CLIPBackbone', name='RN101')
