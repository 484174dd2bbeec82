"""The schema of `model.json`.

MMEngine's registry imports any dotted name, and a backbone's name can be a download address. So
an untrusted manifest may name only the components, arguments and weights below.
"""

from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from mmvp.errors import CheckpointError, InputError, check_format_version
from mmvp.pipeline.portable import build_steps

MODEL_FORMAT_VERSION = 3


class Manifest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    format_version: int
    classes: list[str]
    model: dict[str, Any]
    pipeline: list[dict[str, Any]]
    report: dict[str, Any]
    training_clips: list[str]
    training_stretches: dict[str, tuple[float, float]]
    custom_imports: list[str] = []  # Modules that register the user's own components.


def _define_union(**components: dict[str, Any]) -> Any:
    """Return a union of structs tagged by `type`, from each type's optional arguments."""
    options: dict[str, Any] = dict(tag_field='type', forbid_unknown_fields=True)
    structs = tuple(
        msgspec.defstruct(
            'Component', [(*item, None) for item in fields.items()], tag=tag, **options
        )
        for tag, fields in components.items()
    )
    return reduce(or_, structs)


# Without these upper bounds, a few bytes of JSON could allocate all memory.
_Depth, _Length, _Size = (Annotated[int, Meta(le=limit)] for limit in (12, 64, 1024))
_TimmName = Literal['swin_tiny_patch4_window7_224.ms_in1k']
_Timm = _define_union(**{'mmpretrain.TIMMBackbone': dict(model_name=_TimmName, pretrained=bool)})
_Encoder = _define_union(
    OmnivoreEncoder=dict(size=str, weights=None),
    ImageEncoder=dict(backbone=_Timm),
    VJEPA2Encoder=dict(depth=_Length),
)
# A `name` argument is absent, so that only the default weights can be downloaded.
_Extractor = _define_union(
    VJEPA2Extractor=dict(depth=_Length, size=_Size, quantize=bool),
    XCLIPExtractor=dict(quantize=bool),
)
_Prompter = _define_union(
    Prompter={},
    WatermarkPrompter=dict(width=_Size, mask=bool, encoder=_Encoder | None),
    StaticPrompter=dict(size=_Size),
    MaskContextPrompter=dict(encoder=_Encoder, mask=bool, context=bool, start_clear=bool),
)
_Head = _define_union(
    MeanPoolingHead={},
    TrademarkSummarizer=dict(positions=bool, residual=bool),
    AttentionPoolingHead=dict(depth=_Depth),
    LSTMHead=dict(depth=_Depth),
    TransformerHead=dict(depth=_Depth),
    CueFusionHead=dict(cues=list[str]),
    RidgeFusionHead=dict(kernel_weights=dict[str, float]),
)
_Text = _define_union(
    TemplateText=dict(templates=list[str] | str), CoOpText=dict(num_tokens=_Length)
)
_Recognizer = _define_union(
    CLIPRecognizer=dict(
        backbone=_define_union(CLIPBackbone=dict(name=str)),
        data_preprocessor=_Prompter | None,
        cls_head=_Head | None,
        text=_Text | None,
        num_frames=_Length,
        normalization=str,
        consistency_weight=float,
        amp=bool,
        extractors=Annotated[list[_Extractor], Meta(max_length=4)],  # type: ignore[valid-type]
    )
)


def decode_manifest(content: bytes, trust: bool) -> Manifest:
    """Parse any released format. Without `trust`, also enforce the allow-list."""
    fields = msgspec.json.decode(content, type=dict[str, Any])
    check_format_version(fields.get('format_version'), MODEL_FORMAT_VERSION)
    # Format version 1 does not store `training_stretches`.
    manifest = msgspec.convert({'training_stretches': {}} | fields, Manifest)
    if not trust:
        try:
            _check_allow_list(manifest)
        except (InputError, msgspec.ValidationError) as error:
            raise CheckpointError(
                f"model.json is outside mmvp's allow-list ({error}); pass --trust (trust=True) if "
                'the model is your own'
            ) from error
    return manifest


def _check_allow_list(manifest: Manifest) -> None:
    import open_clip

    if manifest.custom_imports:
        raise InputError(f'it imports {manifest.custom_imports[0]}')
    backbone = msgspec.convert(manifest.model, _Recognizer).backbone
    architecture, _, tag = str(backbone and backbone.name).partition(':')
    if not open_clip.get_pretrained_cfg(architecture.replace('/', '-'), tag or 'openai'):
        raise InputError(f'{backbone and backbone.name!r} is not a published CLIP checkpoint')
    build_steps(manifest.pipeline)
