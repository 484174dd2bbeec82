import pytest

from mmvp.errors import InputError
from mmvp.pipeline.portable import build_steps


@pytest.mark.parametrize(
    ('transform_type', 'name', 'value'),
    [
        ('FormatShape', '_scope_', 'my_package'),
        ('PackActionInputs', 'collect_keys', ['imgs']),
        ('PackActionInputs', 'algorithm_keys', 5),
    ],
)
def test_build_steps_rejects_unsupported_packing_argument(transform_type, name, value):
    with pytest.raises(InputError, match=f'{transform_type} has an unsupported argument: {name} ='):
        build_steps([{'type': transform_type, name: value}])
