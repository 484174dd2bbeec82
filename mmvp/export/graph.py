"""Traces a recognizer into ONNX graphs."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mmvp.errors import InputError
from mmvp.inference.onnx_metadata import FEATURE_PREFIX
from mmvp.models import CLIPRecognizer, Features
from mmvp.models.backbones import Frozen

OPSET = 18
_EXPORT_LOCK = threading.Lock()


class _FunctionModule(nn.Module):
    """Exposes a function of a recognizer, and its hidden frozen weights, to the exporter."""

    def __init__(self, recognizer: CLIPRecognizer, function: Callable, names: list[str]) -> None:
        super().__init__()
        self.recognizer, self.function, self.input_names = recognizer, function, names
        self.frozen = nn.ModuleList(
            m.network for m in recognizer.modules() if isinstance(m, Frozen)
        )

    def forward(self, *tensors: Tensor) -> Any:
        return self.function(**dict(zip(self.input_names, tensors, strict=True)))


@torch.no_grad()
def trace_graphs(recognizer: CLIPRecognizer, example: dict[str, Tensor]) -> tuple[Any, Any]:
    """Return the whole model and its head. `example` has uint8 `frames` (B, T, H, W, 3)."""
    text_embeddings = recognizer.get_text_embeddings().detach().clone()

    def encode(frames: Tensor, **extra_inputs: Tensor) -> Features:
        return recognizer.encode(frames.permute(0, 4, 1, 2, 3), extra_inputs)[0]

    def classify(**tensors: Tensor) -> Tensor:
        features = recognizer.prepare_head_input(Features(**tensors))
        return recognizer.cls_head(features, text_embeddings).softmax(dim=1)

    def run_model(**inputs: Tensor) -> tuple[Tensor, ...]:
        features = encode(**inputs)
        return classify(**features), *(features[name] for name in computed_names)

    example_features = dict(encode(**example))
    computed_names = [name for name in example_features if name == 'frames' or name not in example]
    output_names = ['scores', *(FEATURE_PREFIX + name for name in computed_names)]
    return (
        _export_function(recognizer, run_model, example, output_names),
        _export_function(recognizer, classify, example_features, ['scores']),
    )


def _export_function(
    recognizer: CLIPRecognizer, function: Callable, inputs: dict[str, Tensor], outputs: list[str]
) -> Any:
    batch = {0: torch.export.Dim('batch')}
    try:
        with _suppress_exporter_logs():
            program: Any = torch.onnx.export(
                _FunctionModule(recognizer, function, list(inputs)).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes=(tuple(batch for _ in inputs),),
                opset_version=OPSET,
                custom_translation_table={
                    torch.ops.aten._adaptive_avg_pool3d.default: _translate_adaptive_pool
                },
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f'ONNX cannot express a part of this model: {cause}') from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # The metadata holds stack traces with local paths.
    return program.model_proto


def _translate_adaptive_pool(feature_map: Any, size: Sequence[int]) -> Any:
    """ONNX has no adaptive pooling. This supports input sizes that are multiples of `size`."""
    from onnxscript import opset18

    kernel, remainders = zip(*map(divmod, feature_map.shape[2:], size), strict=True)
    if any(remainders):
        raise ValueError(f'pooling {feature_map.shape[2:]} to {size}')
    return opset18.AveragePool(feature_map, kernel_shape=kernel, strides=kernel)


@contextmanager
def _suppress_exporter_logs() -> Iterator[None]:
    """The exporter warns about its own internals, and cannot run in two threads at once."""
    with _EXPORT_LOCK, warnings.catch_warnings(action='ignore'):
        level = logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            logging.disable(level)
