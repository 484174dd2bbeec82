# Applies an ImageNet Swin-T per frame. The latent shape equals that of Omnivore-tiny and -small.
encoder = dict(
    type='ImageEncoder',
    backbone=dict(
        type='mmpretrain.TIMMBackbone',
        model_name='swin_tiny_patch4_window7_224.ms_in1k',
        pretrained=True,
    ),
)
