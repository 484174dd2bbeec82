from mmvp.models.prompters.base import Prompted, Prompter
from mmvp.models.prompters.mask_context import MaskContextPrompter
from mmvp.models.prompters.watermark import StaticPrompter, WatermarkPrompter

__all__ = ['MaskContextPrompter', 'Prompted', 'Prompter', 'StaticPrompter', 'WatermarkPrompter']
