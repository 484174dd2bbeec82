from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from mmaction.structures import ActionDataSample
from mmengine.model import BaseModel
from torch import Tensor, nn

from mmvp.annotations.labels import split_distinct_labels
from mmvp.errors import InputError
from mmvp.models.backbones import CLIPBackbone, Frozen
from mmvp.models.build import build_component
from mmvp.models.description import STATE_KEY, check_description, check_shapes, encode_description
from mmvp.models.features import Features
from mmvp.models.prompters import Prompter
from mmvp.models.training import (
    compute_consistency_loss,
    encode_with_sampled_gradients,
    get_amp_dtype,
)

type Config = Mapping[str, Any]

# This batch size bounds the memory of a forward pass without gradients, for any view count.
VIEWS_PER_PASS = 8


@MODELS.register_module()
class CLIPRecognizer(BaseModel):
    """Classifies uint8 clips of shape (B, V, 3, T, H, W) against the class names' text embeddings.

    The prompter (`data_preprocessor`) runs inside `forward`, so every mode and wrapper includes
    it. `extractors` add features beside CLIP's. The class names come from the data set, a
    checkpoint or `classes`.
    """

    data_preprocessor: Prompter

    def __init__(
        self,
        backbone: Config,
        data_preprocessor: Config | None = None,
        cls_head: Config | None = None,
        text: Config | None = None,
        classes: Sequence[str] = (),
        num_frames: int = 8,
        normalization: str = 'imagenet',
        consistency_weight: float = 0.0,
        amp: bool = True,
        extractors: Sequence[Config] = (),
    ) -> None:
        if normalization not in ('imagenet', 'clip'):
            raise InputError(f"normalization must be 'imagenet' or 'clip', not {normalization!r}")
        clip: CLIPBackbone = build_component(backbone)
        sizes = dict(dim=clip.dim, token_dim=clip.token_dim, num_frames=num_frames)
        super().__init__(build_component(data_preprocessor or dict(type='Prompter'), **sizes))
        self.backbone = clip
        self.extractor_configs = list(extractors)
        modules = [build_component(config, **sizes) for config in extractors]
        self.extractors: Any = nn.ModuleList(modules)
        self.extractors.requires_grad_(False).eval()
        dims = {name: dim for module in modules for name, dim in module.output_dims.items()}
        head_config = cls_head or dict(type='MeanPoolingHead')
        self.cls_head = build_component(head_config, extractor_dims=dims, **sizes)
        self.text = build_component(text or dict(type='TemplateText'), **sizes)
        self.normalization, self.consistency_weight, self.amp = (
            normalization,
            consistency_weight,
            amp,
        )
        if normalization == 'clip':
            self.data_preprocessor.set_normalization(clip.mean, clip.std)
        self.classes: tuple[str, ...] = ()
        self._class_texts: list[str] = []
        self._text_embeddings: Tensor | None = None
        self.set_classes(classes)

    @property
    def device(self) -> torch.device:
        return self.data_preprocessor.mean.device

    @property
    def amp_dtype(self) -> torch.dtype | None:
        return get_amp_dtype(self.device) if self.amp else None

    @property
    def requires_training(self) -> bool:
        return self.cls_head.is_closed_form or any(p.requires_grad for p in self.parameters())

    def set_classes(self, classes: Sequence[str]) -> None:
        if tuple(classes) != self.classes:
            self._class_texts = split_distinct_labels(classes)
            self.classes, self._text_embeddings = tuple(classes), None
            self.cls_head.set_num_classes(len(classes))

    def get_text_embeddings(self) -> Tensor:
        """Return shape (C, D), scaled by CLIP's logit scale. Cached unless the text is training."""
        if not self.classes:
            raise InputError('the model has no classes: load a checkpoint or set `model.classes`')
        is_training = self.training and any(p.requires_grad for p in self.text.parameters())
        if self._text_embeddings is not None and not is_training:
            return self._text_embeddings.to(self.device)
        with torch.set_grad_enabled(is_training and torch.is_grad_enabled()):
            embeddings = self.text(self.backbone, self._class_texts) * self.backbone.logit_scale
        self._text_embeddings = None if is_training else embeddings
        return embeddings

    def encode(
        self,
        frames: Tensor,
        packed: Mapping[str, Tensor] | None = None,
        latent: Tensor | None = None,
        tracked: Tensor | None = None,
    ) -> tuple[Features, Tensor]:
        """Return the features of uint8 `frames` (B, 3, T, H, W), and CLIP's input pixels.

        `packed` holds the pipeline's other arrays. Arrays that no extractor consumes become
        features. Training may pass the prompter's cached `latent`, and a mask `tracked` (B, T) of
        the frames that need gradients.
        """
        inputs = {'frames': frames, **(packed or {})}
        outputs = dict(inputs)
        with self._autocast():
            options = {} if latent is None else {'latent': latent}
            pixels, context = self.data_preprocessor.prompt(frames, **options)
            if tracked is not None and pixels.requires_grad:
                outputs['frames'] = encode_with_sampled_gradients(self.backbone, pixels, tracked)
            else:
                outputs['frames'] = self.backbone(pixels)
            for extractor in self.extractors:
                _check_names(extractor, extractor.input_names, inputs)
                for name in set(extractor.input_names) - {'frames'}:
                    outputs.pop(name, None)
                extractor_outputs = extractor(*(inputs[name] for name in extractor.input_names))
                if duplicates := extractor_outputs.keys() & {*outputs, 'context'}:
                    raise InputError(f'two sources produce the feature {min(duplicates)!r}')
                outputs |= extractor_outputs
        return Features(context=context, **outputs).map(Tensor.float), pixels

    def compute_frozen_latent(self, frames: Tensor) -> Tensor | None:
        with self._autocast():
            return self.data_preprocessor.compute_frozen_latent(frames)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.amp_dtype, enabled=self.amp_dtype is not None)

    def compile(self, *args: Any, **options: Any) -> None:
        """Compile CLIP and the prompter's networks, which dominate the cost, in place."""
        for network in (self.backbone, *self.data_preprocessor.children()):
            network.compile(*args, **options)

    def extract_features(
        self, inputs: Tensor, samples: Sequence[ActionDataSample], **options: Tensor | None
    ) -> Features:
        """Map `inputs` (B, V, 3, T, H, W) to the features of B * V views; see `encode`."""
        return self.encode(inputs.flatten(0, 1), _stack_packed(inputs, samples), **options)[0]

    def prepare_head_input(self, features: Features) -> Features:
        """Check that the head's features are present, and apply the prompter's context layers."""
        _check_names(self.cls_head, self.cls_head.required_features, features)
        if features.context is None:
            return features
        return features.replace(context=self.data_preprocessor.embed_context(features.context))

    def classify(self, features: Features) -> Tensor:
        """Return logits (B, C), in fp32 because the logit scale amplifies rounding errors."""
        return self.cls_head(self.prepare_head_input(features), self.get_text_embeddings())

    def loss(self, features: Features, labels: Tensor, smoothing: float = 0.0) -> dict[str, Tensor]:
        logits = self.classify(features)
        losses = {
            'loss_cls': F.cross_entropy(logits, labels, label_smoothing=smoothing),
            'top1_acc': (logits.argmax(dim=1) == labels).float().mean(),
        }
        if self.consistency_weight:
            consistency = compute_consistency_loss(features.frames)
            losses['loss_consistency'] = self.consistency_weight * consistency
        return losses

    def predict(self, inputs: Tensor, samples: list[ActionDataSample]) -> list[ActionDataSample]:
        """Set each sample's probabilities, averaged over the views, and its `pixel_mse`."""
        views, packed_arrays = inputs.flatten(0, 1), _stack_packed(inputs, samples)
        logits, errors = [], []
        for start in range(0, len(views), VIEWS_PER_PASS):
            rows = slice(start, start + VIEWS_PER_PASS)
            features, pixels = self.encode(
                views[rows], {k: v[rows] for k, v in packed_arrays.items()}
            )
            logits.append(self.classify(features))
            pixel_difference = self.data_preprocessor.denormalize(pixels) - views[rows] / 255
            errors.append(pixel_difference.square().flatten(1).mean(dim=1))
        scores = torch.cat(logits).softmax(dim=1).unflatten(0, inputs.shape[:2]).mean(dim=1)
        pixel_mses = torch.cat(errors).view(inputs.shape[:2]).mean(dim=1).tolist()
        for sample, score, pixel_mse in zip(samples, scores, pixel_mses, strict=True):
            sample.set_pred_score(score)
            sample.set_pred_label(score.argmax(dim=0, keepdim=True))
            sample.set_field(pixel_mse, 'pixel_mse')
        return samples

    def forward(
        self,
        inputs: Tensor,
        data_samples: list[ActionDataSample] | None = None,
        mode: str = 'tensor',
    ) -> Tensor | dict[str, Tensor] | list[ActionDataSample]:
        """Mode `tensor` returns logits (B * V, C); `loss` and `predict` are as in MMEngine."""
        if inputs.ndim == 5:
            inputs = inputs[:, None]
        samples = data_samples or [ActionDataSample() for _ in inputs]
        if mode == 'predict':
            return self.predict(inputs, samples)
        features = self.extract_features(inputs, samples)
        if mode == 'tensor':
            return self.classify(features)
        if mode == 'loss':
            return self.loss(features, get_view_labels(samples, views=inputs.shape[1]))
        raise ValueError(f"mode must be 'tensor', 'loss' or 'predict', not {mode!r}")

    def describe_frozen_weights(self) -> dict[str, str]:
        """Return each frozen network's identity, by module name."""
        return {name: m.identity for name, m in self.named_modules() if isinstance(m, Frozen)}

    def get_settings(self) -> dict[str, Any]:
        """Return everything, besides the state dict's tensors, that determines the output."""
        settings: dict[str, Any] = self.describe_frozen_weights()
        extractor_names = (f'extractors.{index}' for index in range(len(self.extractors)))
        for name in ('data_preprocessor', 'cls_head', 'text', *extractor_names):
            component: Any = self.get_submodule(name)
            settings |= {f'{name}.{key}': value for key, value in component.settings.items()}
        return settings | {'normalization': self.normalization}

    def _save_to_state_dict(self, destination: dict, prefix: str, keep_vars: bool) -> None:
        destination[prefix + STATE_KEY] = encode_description(self.get_settings(), self.classes)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *_: object) -> None:
        # Every checkpoint loader calls this method, even MMEngine's, which only logs mismatches.
        saved_state = {
            k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)
        }
        self.set_classes(check_description(saved_state, self.state_dict()))
        check_shapes(saved_state, self.state_dict())
        self._text_embeddings = None


def get_view_labels(samples: Sequence[ActionDataSample], views: int) -> Tensor:
    return torch.cat([sample.gt_label for sample in samples]).repeat_interleave(views)


def _stack_packed(inputs: Tensor, samples: Sequence[ActionDataSample]) -> dict[str, Tensor]:
    """Batch the arrays of `PackActionInputs.algorithm_keys`, repeated for each view."""
    return {
        name: torch.stack([torch.as_tensor(sample.get(name)) for sample in samples])
        .to(inputs.device)
        .repeat_interleave(inputs.shape[1], dim=0)
        for name, value in samples[0].items()
        if isinstance(value, np.ndarray | np.number | Tensor | int | float)
        and not name.startswith(('gt_', 'pred_', 'pixel_mse'))
    }


def _check_names(module: nn.Module, required_names: Sequence[str], tensors: Mapping) -> None:
    if missing_names := [name for name in required_names if name not in tensors]:
        raise InputError(
            f'{type(module).__name__} requires {missing_names[0]!r}, but the pipeline and the '
            f'extractors produce only {", ".join(tensors)}'
        )
