from mmvp.models.extractors.base import Extractor
from mmvp.models.extractors.vjepa2 import VJEPA2Extractor
from mmvp.models.extractors.xclip import XCLIPExtractor

__all__ = ['Extractor', 'VJEPA2Extractor', 'XCLIPExtractor']
