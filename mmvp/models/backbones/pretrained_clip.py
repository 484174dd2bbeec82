"""Resolves a backbone name to an open_clip network, its preprocessing and its tokenizer.

open_clip is imported inside functions, because it imports torchvision, timm and transformers.
"""

import json
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mmvp.errors import WeightsError
from mmvp.models.backbones.weights import (
    fetch_hub_file,
    fetch_hub_weights,
    preserve_random_state,
    wrap_loading_errors,
)

HUB_PREFIX, DIRECTORY_PREFIX = 'hf-hub:', 'local-dir:'
CONFIG_FILENAME, WEIGHTS_FILENAME = 'open_clip_config.json', 'open_clip_pytorch_model.bin'
PREPROCESSING_KEYS = ('mean', 'std', 'interpolation', 'resize_mode')
VOCABULARY_FILENAMES = ('tokenizer.json', 'spiece.model', 'vocab.txt', 'vocab.json')
OPTIONAL_TOKENIZER_FILENAMES = ('config.json', 'special_tokens_map.json', 'merges.txt')


def get_backbone_preprocessing(name: str) -> dict[str, Any]:
    """Return the `size` (H, W), `mean`, `std`, `interpolation` and `resize_mode` of a backbone.

    `name` is as for `CLIPBackbone`. No weights are loaded.
    """
    return PretrainedCLIP(name).preprocessing


def resolve_name(name: str) -> tuple[str, str | None, Path | None]:
    """Parse `ARCHITECTURE[:TAG][:FILE]` into an open_clip architecture, a tag and a file.

    The architecture has the activation that the weights need. An untagged file gets a tag with
    its architecture's preprocessing. `hf-hub:` and `local-dir:` names are returned unchanged.
    """
    import open_clip

    if name.startswith((HUB_PREFIX, DIRECTORY_PREFIX)):
        return name, None, None
    requested_name, _, weights = name.partition(':')
    requested_name, weights = requested_name.replace('/', '-'), weights or 'openai'
    base_name = requested_name.removesuffix('-quickgelu').removesuffix('-gelu')
    if base_name not in open_clip.list_models():
        raise WeightsError(
            f'{name!r} is not an open_clip name, such as ViT-B-32, ViT-B-16, ViT-L-14 or RN50; '
            'a local file is named ARCHITECTURE:FILE'
        )
    quick_gelu = (
        f'{base_name}-quickgelu'
        if f'{base_name}-quickgelu' in open_clip.list_models()
        else base_name
    )
    tags = open_clip.list_pretrained_tags_by_model(base_name)
    tag, _, filename = weights.partition(':')
    tag_config = open_clip.get_pretrained_cfg(base_name, tag)
    filename = filename if tag_config else weights
    file = Path(filename).expanduser() if filename else None
    if file and not file.is_file():
        raise WeightsError(
            f'{filename!r} is neither a file nor a tag of {base_name}: {", ".join(tags)}'
        )
    if tag_config:
        return quick_gelu if tag_config.get('quick_gelu') else base_name, tag, file
    if requested_name == base_name != quick_gelu:
        raise WeightsError(
            f'{file} does not record its activation: write {quick_gelu}:FILE for OpenAI, MetaCLIP '
            f'and DFN weights, or {base_name}-gelu:FILE for others'
        )
    architecture = quick_gelu if requested_name == quick_gelu else base_name
    configs = {tag: open_clip.get_pretrained_cfg(base_name, tag) for tag in tags}
    is_quick_gelu = architecture != base_name
    tags = [tag for tag in tags if configs[tag].get('quick_gelu', False) == is_quick_gelu] or tags
    if len({tuple(configs[tag].get(key) for key in PREPROCESSING_KEYS) for tag in tags}) != 1:
        cause = f'differs between its tags ({", ".join(tags)}): write {base_name}:TAG:FILE, or'
        raise WeightsError(
            f'the preprocessing of {requested_name} {cause if tags else "is unknown:"} write '
            f'local-dir:DIRECTORY and set "preprocess_cfg" in its {CONFIG_FILENAME}'
        )
    return architecture, tags[0], file


class PretrainedCLIP:
    """A backbone's `config` and `preprocessing`, with loaders for its network and tokenizer."""

    def __init__(self, name: str) -> None:
        import open_clip
        from open_clip.transform import PreprocessCfg, merge_preprocess_dict

        self.name = name
        self.architecture, self.tag, self._file = resolve_name(name)
        with self._wrap_errors():
            self._local_name = self._fetch_config()
            self.config = open_clip.get_model_config(self._local_name)
            if self.tag:
                overrides = open_clip.get_pretrained_cfg(self.architecture, self.tag)
            else:
                file = Path(self._local_name.removeprefix(DIRECTORY_PREFIX), CONFIG_FILENAME)
                overrides = json.loads(file.read_bytes()).get('preprocess_cfg')
            values = merge_preprocess_dict(PreprocessCfg(), overrides)
        if 'vision_cfg' not in self.config:
            raise WeightsError(f'the backbone {name!r} has no image tower')
        size = self.config['vision_cfg'].get('image_size', values['size'])
        self.text_config = self.config.get('text_cfg') or self.config.get('multimodal_cfg', {})
        self.preprocessing = {
            'size': (size, size) if isinstance(size, int) else tuple(size),
            'mean': tuple(values['mean']),
            'std': tuple(values['std']),
            # open_clip evaluates 'random' as bicubic.
            'interpolation': 'bilinear' if values['interpolation'] == 'bilinear' else 'bicubic',
            'resize_mode': values['resize_mode'],
        }

    def load_network(self) -> Any:
        import open_clip

        with self._wrap_errors():
            file = self._fetch_weights()
            if (network := _load_on_meta_device(self.config, file)) is not None:
                return network
            overrides = {}
            if (text_model := self.text_config.get('hf_model_name')) is not None:
                if not Path(text_model).is_dir():
                    text_model = str(fetch_hub_file(text_model, 'config.json').parent)
                local_model = {'hf_model_name': text_model, 'hf_model_pretrained': False}
                overrides['text_cfg'] = self.text_config | local_model
            weights = str(file) if self.tag else None
            with preserve_random_state():
                return open_clip.create_model(
                    self._fetch_config(), weights, require_pretrained=True, **overrides
                )

    def load_tokenizer(self) -> Any:
        import open_clip

        source = self.text_config.get('hf_tokenizer_name')
        with self._wrap_errors():
            if not source or self.architecture.startswith(DIRECTORY_PREFIX):
                has_hub_files = 'tiktoken_bpe_path' in self.text_config
                return open_clip.get_tokenizer(
                    self.architecture if has_hub_files else self._local_name
                )
            # Given a repository name, transformers sends requests even if every file is cached.
            if not Path(source).is_dir():
                fetch_hub_file(source, *VOCABULARY_FILENAMES)
                optional_files = OPTIONAL_TOKENIZER_FILENAMES
                source = fetch_hub_file(
                    source, 'tokenizer_config.json', optional=optional_files
                ).parent
            return open_clip.tokenizer.HFTokenizer(
                str(source),
                self.text_config.get('context_length', open_clip.tokenizer.DEFAULT_CONTEXT_LENGTH),
                tokenizer_mode=self.text_config.get('tokenizer_mode'),
                **self.text_config.get('tokenizer_kwargs', {}) | {'trust_remote_code': False},
            )

    def _fetch_config(self) -> str:
        """Return an open_clip name whose config is read without a network request."""
        if not self.architecture.startswith(HUB_PREFIX):
            return self.architecture
        file = fetch_hub_file(self.architecture.removeprefix(HUB_PREFIX), CONFIG_FILENAME)
        return f'{DIRECTORY_PREFIX}{file.parent}'

    def _fetch_weights(self) -> Path:
        import open_clip

        prefix, _, location = self.architecture.partition(':')
        if self.tag is None and f'{prefix}:' == DIRECTORY_PREFIX:
            return Path(location, 'open_clip_model.safetensors')
        if self.tag is None:
            return fetch_hub_weights(location, WEIGHTS_FILENAME)
        hub_path = open_clip.get_pretrained_cfg(self.architecture, self.tag)['hf_hub']
        repository, _, filename = hub_path.rpartition('/')
        return self._file or fetch_hub_weights(repository, filename or WEIGHTS_FILENAME)

    def _wrap_errors(self) -> AbstractContextManager[None]:
        return wrap_loading_errors(f'CLIP {self.name}', 'A local file is named ARCHITECTURE:FILE')


def _load_on_meta_device(config: dict[str, Any], file: Path) -> Any:
    """Load a two-tower CLIP without random initialization, or return None if that is unsupported.

    The parameters stay memory-mapped from a safetensors `file`, so an unused tower is never read.
    """
    import open_clip

    is_supported = (
        file.is_file()
        and file.suffix not in ('.npz', '.npy')
        and open_clip.traits_from_config(config).family is open_clip.ModelFamily.CLIP
        and not config['text_cfg'].keys() & {'hf_model_name', 'text_arch', 'variable_text'}
    )
    if not is_supported:
        return None
    arguments = config | {'vision_cfg': config['vision_cfg'] | {'timm_model_pretrained': False}}
    model_class = open_clip.CustomTextCLIP if arguments.pop('custom_text', 0) else open_clip.CLIP
    with torch.device('meta'):
        network = model_class(**arguments)
    # `load_checkpoint` converts third-party key layouts, but has no `assign` parameter.
    network.load_state_dict = partial(network.load_state_dict, assign=True)
    open_clip.load_checkpoint(network, str(file))
    del network.load_state_dict

    # Checkpoints omit non-persistent buffers: the causal mask, and timm's position tables.
    text_tower = getattr(network, 'text', network)
    if text_tower.attn_mask is not None:
        text_tower.attn_mask = torch.full(text_tower.attn_mask.shape, -torch.inf).triu(1)
    for module in network.modules():
        if meta_buffers := {k: v for k, v in module.named_buffers(recurse=False) if v.is_meta}:
            if not hasattr(module, 'init_non_persistent_buffers'):
                return None
            for name, buffer in meta_buffers.items():
                setattr(module, name, torch.empty_like(buffer, device='cpu'))
            module.init_non_persistent_buffers()
    return network.float()
