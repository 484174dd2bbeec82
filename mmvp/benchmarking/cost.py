"""Parameter count, FLOPs, throughput and peak memory."""

import sys
import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from mmvp.models import CLIPRecognizer


@torch.no_grad()
def measure_cost(model: CLIPRecognizer, sample: dict) -> dict[str, float]:
    """Measure one view of a pipeline output, without decoding. A multiply-add is two FLOPs."""
    model.eval().get_text_embeddings()
    view, samples = sample['inputs'][None, :1].to(model.device), [sample['data_samples']]
    # `FlopCounterMode` does not support every fused attention kernel.
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        model(view, samples)
    batch_size, repeat_count = (16, 10) if model.device.type == 'cuda' else (2, 2)
    batch = view.expand(batch_size, *view.shape[1:])
    model(batch, samples * batch_size).cpu()
    start = time.perf_counter()
    for _ in range(repeat_count):
        model(batch, samples * batch_size).cpu()  # The copy synchronizes the GPU.
    return dict(
        trained_parameters=sum(p.numel() for p in model.parameters() if p.requires_grad),
        gflops=counter.get_total_flops() / 1e9,
        clips_per_second=batch_size * repeat_count / (time.perf_counter() - start),
    )


def get_peak_memory_gb() -> float:
    """Return this process's peak GPU allocation, or its peak RSS if there is no GPU."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 1e9
    if sys.platform == 'win32':
        return float('nan')
    import resource

    bytes_per_unit = 1 if sys.platform == 'darwin' else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9
