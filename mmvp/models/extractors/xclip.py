from mmaction.registry import MODELS
from torch import Tensor

from mmvp.models.backbones import Frozen
from mmvp.models.backbones.video_transformers import XCLIP_NAME, XCLIPNetwork, normalize_imagenet
from mmvp.models.extractors.base import Extractor


@MODELS.register_module()
class XCLIPExtractor(Extractor):
    """The mean class token of X-CLIP, a CLIP ViT that was fine-tuned on Kinetics-400.

    `name` is a hub repository or a directory. `quantize` runs the linear layers as `--fast` does.
    """

    def __init__(self, name: str = XCLIP_NAME, quantize: bool = True) -> None:
        super().__init__()
        self.encoder = Frozen(XCLIPNetwork(name), 'X-CLIP')
        self.output_dims = {'xclip': self.encoder.network.width}
        if quantize:
            self.encoder.enable_fast_mode()

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        tokens = self.encoder.run(normalize_imagenet(frames / 255)).float()
        return {'xclip': tokens.mean(dim=1)}
