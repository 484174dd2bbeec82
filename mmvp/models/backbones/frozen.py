import hashlib
from collections.abc import Callable
from typing import Any, Self

from torch import Tensor, nn

from mmvp.models.acceleration.modules import accelerate_network
from mmvp.models.acceleration.quantization import autocast_fp16


class Frozen(nn.Module):
    """Hides a pretrained `network` from optimizers, checkpoints, `train` and `init_weights`.

    `network` is not a submodule, and follows this module only to another device or dtype.
    """

    network: Any
    _accelerated: Any
    _fast_forward: Callable[[Tensor], Any] | None = None

    def __init__(self, network: nn.Module, name: str) -> None:
        super().__init__()
        network.requires_grad_(False).eval()
        vars(self).update(network=network, _accelerated=accelerate_network(network))
        # `identity` hashes the weight values, so it is equal for a local copy and the hub's file.
        self.identity = f'{name} (weights {_compute_fingerprint(network)})'

    @property
    def fast(self) -> bool:
        return self._fast_forward is not None

    def enable_fast_mode(self) -> None:
        """Make `run` approximate and non-differentiable, for speed."""
        vars(self)['_fast_forward'] = self._build_fast_forward()

    def run(self, inputs: Tensor) -> Any:
        """Return the network's output for a batch of images or clips."""
        if self._fast_forward is None:
            return self._run_exact(inputs)
        with autocast_fp16(inputs.device):
            return self._fast_forward(inputs.detach())

    def _run_exact(self, inputs: Tensor) -> Any:
        return self._accelerated(inputs)

    def _build_fast_forward(self) -> Callable[[Tensor], Any]:
        return accelerate_network(self.network, quantize=True)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        old_weight = next(self.network.parameters()).detach()
        new_weight = next(self.network._apply(fn).parameters())
        if self.fast and (new_weight.device, new_weight.dtype) != (
            old_weight.device,
            old_weight.dtype,
        ):
            self.enable_fast_mode()
        return super()._apply(fn, recurse)

    def extra_repr(self) -> str:
        return self.identity


def enable_fast_mode(model: nn.Module) -> None:
    """Switch every frozen network in `model` to approximate inference, which prevents training.

    Linear layers run in int8 on an x86 CPU and in fp16 on a GPU, and CLIP's ViT merges similar
    tokens. The state dict is unchanged. On an x86 CPU, `torch.onnx.export` gives the int8 graph.
    """
    model.eval().requires_grad_(False)
    for module in model.modules():
        if isinstance(module, Frozen) and not module.fast:
            module.enable_fast_mode()


def _compute_fingerprint(network: nn.Module) -> str:
    # Sort by value, since a library may rename or reorder its parameters.
    samples = sorted(p.flatten()[:64].half().numpy().tobytes() for p in network.parameters())
    return hashlib.sha256(b''.join(samples)).hexdigest()[:12]
