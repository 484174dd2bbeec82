import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mmvp.errors import InputError
from mmvp.extras import EXTRAS, require
from tests.helpers import ROOT

ONNX_COMMAND = 'pip install onnx onnxscript onnxruntime'


def read_requirements(name):
    lines = (ROOT / f'requirements/{name}.txt').read_text().splitlines()
    return [Requirement(line) for line in lines if not line.startswith('#')]


def test_require_returns_installed_module():
    assert require('json', 'onnx') is sys.modules['json']


@pytest.mark.parametrize(
    ('version', 'expected'),
    [
        ((3, 14), ONNX_COMMAND),
        (
            (3, 15),
            f'ONNX Runtime has no build for Python 3.15. With Python 3.14, run {ONNX_COMMAND}',
        ),
    ],
)
def test_require_reports_install_command(version, expected, monkeypatch):
    monkeypatch.setitem(sys.modules, 'onnxruntime', None)
    with monkeypatch.context() as patch, pytest.raises(InputError) as exception_info:
        patch.setattr(sys, 'version_info', version)
        require('onnxruntime', 'onnx')
    assert str(exception_info.value) == f'onnxruntime is not installed: {expected}'


@pytest.mark.parametrize('extra', EXTRAS)
def test_install_command_matches_requirements_file(extra):
    assert tuple(requirement.name for requirement in read_requirements(extra)) == EXTRAS[extra]


@pytest.mark.parametrize('name', ['runtime', 'onnx', 'tensorboard', 'dev', 'bootstrap'])
def test_constraints_pin_every_requirement_within_its_range(name):
    pins = {pin.name: str(pin.specifier) for pin in read_requirements('constraints')}
    for requirement in read_requirements(name):
        pin = pins[canonicalize_name(requirement.name)]
        assert pin.removeprefix('==') in requirement.specifier, f'{requirement}: run `make lock`'
