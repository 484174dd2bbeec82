import pytest
import torch

from tests.helpers import run_program


@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a CUDA device')
def test_both_methods_train_in_mixed_precision():
    output = run_program('benchmarks/gpu.py', '--test-only').stdout
    assert output.count(': ok') == 10
    assert 'float32' not in output
