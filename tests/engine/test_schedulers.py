import pytest
import torch
from mmaction.registry import PARAM_SCHEDULERS

import tests.helpers  # noqa: F401


def build_scheduler(epochs, epoch_length):
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=1.0)
    config = dict(type='WarmupCosineLR', convert_to_iter_based=True, end=epochs)
    return PARAM_SCHEDULERS.build(dict(config, optimizer=optimizer, epoch_length=epoch_length))


def iterate_learning_rates(scheduler, step_count):
    for _ in range(step_count):
        yield scheduler.optimizer.param_groups[0]['lr']
        scheduler.optimizer.step()
        scheduler.step()


@pytest.mark.parametrize(
    ('epochs', 'epoch_length', 'expected'),
    [(3, 2, [0.05, 0.05, 1, 0.8536, 0.5, 0.1464]), (3, 1, [0.05, 1, 0.5]), (1, 2, [1, 0.5])],
)
def test_warmup_epoch_precedes_cosine_decay(epochs, epoch_length, expected):
    assert list(
        iterate_learning_rates(build_scheduler(epochs, epoch_length), len(expected))
    ) == pytest.approx(expected, abs=1e-4)


def test_resumed_scheduler_follows_longer_schedule():
    short_scheduler, long_scheduler = build_scheduler(3, 1), build_scheduler(5, 1)
    list(iterate_learning_rates(short_scheduler, 3))
    long_scheduler.load_state_dict(short_scheduler.state_dict())
    assert list(iterate_learning_rates(long_scheduler, 2)) == pytest.approx([0.5, 0.1464], abs=1e-4)
