"""Runs one documented command in this process, or validates the arguments of an unrunnable one."""

import argparse
import io
import os
import re
import runpy
import shutil
import sys
from contextlib import contextmanager, redirect_stdout
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import pytest
from mmengine.config import Config

from mmvp.cli.main import main
from mmvp.extras import EXTRAS
from tests.helpers import ROOT
from tests.manual.inputs import VIDEO, ensure_videos, is_in_working_directory

PROJECT_PROGRAMS = ('mmvp', 'python', 'python3', 'mim', 'make')
EXTERNAL_PROGRAMS = (
    'apt-get',
    'ffmpeg',
    'git',
    'jq',
    'pip',
    'source',
    'taskset',
    'tensorboard',
    'uv',
)
PLACEHOLDER = re.compile(r'[A-Z][A-Z_]*(\.\w+|\.\.\.|/.*)?|\[.*|\.\.\.')
REPOSITORY_PATH = re.compile(r'(configs|tools|benchmarks|requirements|tests)/[\w./-]+')
SHELL_SCRIPT = re.compile(r'tools/(dist|slurm)_(train|test)\.sh')


class ArgumentsParsedError(BaseException):
    """Terminates a program after its parser has accepted the arguments."""


def run_command(arguments, get_model, is_runnable=True):
    """Return the command's stdout. `get_model()` returns a fitted model's directory."""
    for argument in arguments:
        if REPOSITORY_PATH.fullmatch(argument) and not re.search('[A-Z]{2}', argument):
            assert Path(argument).exists(), f'{argument} does not exist'
        for extras in re.findall(r'^(?:\.|mmvp)\[([\w,]+)\]', argument):
            assert set(extras.split(',')) <= {*EXTRAS, 'dev', 'mim'}, f'{argument} names no extra'
    if arguments[0] == 'make':
        targets = re.findall(r'^(\w+):', (ROOT / 'Makefile').read_text(), re.MULTILINE)
        assert {argument for argument in arguments[1:] if '=' not in argument} <= set(targets), (
            'no such target'
        )
        return ''
    command = _resolve_python_command(arguments)
    if command is None:
        return ''
    if not is_runnable or command != arguments or not _can_run(command):
        _validate_arguments(command)
        return ''
    _ensure_inputs(command, get_model)
    with redirect_stdout(io.StringIO()) as output:
        _run_program(command)
    return output.getvalue()


def _resolve_python_command(arguments):
    """Return the `mmvp` or `python` command that parses the arguments; None if external."""
    program, *remaining_arguments = arguments
    if script_match := SHELL_SCRIPT.fullmatch(program):
        if script_match[1] == 'slurm':
            del remaining_arguments[:2]
        else:
            assert remaining_arguments.pop(1 if script_match[2] == 'train' else 2).isdecimal(), (
                'no process count'
            )
        return ['python', f'tools/{script_match[2]}.py', *remaining_arguments]
    if program == 'mim' and remaining_arguments[0] in ('train', 'test'):
        forwarded_arguments = re.sub(
            r'--checkpoint |--gpus \d+', '', ' '.join(remaining_arguments[2:])
        )
        return ['python', f'tools/{remaining_arguments[0]}.py', *forwarded_arguments.split()]
    if '/' in program:
        assert Path(program).name in PROJECT_PROGRAMS + EXTERNAL_PROGRAMS, (
            f'{program} is not a known program'
        )
        return _resolve_python_command([Path(program).name, *remaining_arguments])
    if program == 'mmvp' or (
        program.startswith('python') and remaining_arguments[0].endswith('.py')
    ):
        return arguments
    if remaining_arguments[:1] == ['-m'] and remaining_arguments[1].startswith('benchmarks.'):
        return [
            'python',
            remaining_arguments[1].replace('.', '/') + '.py',
            *remaining_arguments[2:],
        ]
    return None


def _can_run(arguments):
    if any(
        PLACEHOLDER.fullmatch(argument) or argument.startswith('cuda') for argument in arguments
    ):
        return False
    if arguments[1].startswith('benchmarks/') or arguments[1] in (
        'tools/reproduce.py',
        'tools/demo.py',
    ):
        return False
    if not all(is_in_working_directory(argument) for argument in arguments if '/' in argument):
        return False
    configs = [
        Config.fromfile(argument)
        for argument in arguments
        if re.fullmatch(r'configs/.*\.py', argument)
    ]
    return all(config.test_dataloader.dataset.format == 'folder' for config in configs)


def _ensure_inputs(arguments, get_model):
    for previous_argument, argument in pairwise(arguments):
        if previous_argument == '--out':
            remove_existing_model(argument)
        elif VIDEO.fullmatch(argument):
            ensure_videos(argument)
        elif previous_argument in ('--model', '--compare', 'download'):
            ensure_model(argument, get_model)
        elif previous_argument in ('check', 'fit', 'eval') and _is_missing_directory(argument):
            shutil.copytree('other_clips' if previous_argument == 'eval' else 'clips', argument)


def ensure_model(name, get_model):
    if _is_missing_directory(name):
        shutil.copytree(get_model(), name)
    elif name.endswith('.onnx') and not Path(name).exists():
        main(['export', '--model', str(get_model()), '--out', name])


def remove_existing_model(name):
    """Delete the model directory `name`, which several commands of a page may write to."""
    if is_in_working_directory(name) and Path(name, 'model.json').exists():
        shutil.rmtree(name)


def _is_missing_directory(name):
    return is_in_working_directory(name) and not (
        name.startswith('-') or Path(name).suffix or Path(name).exists()
    )


def _validate_arguments(arguments):
    if arguments[0] != 'mmvp' and not re.search(
        r'parse_args|import \w*main', Path(arguments[1]).read_text()
    ):
        return  # The script has no argument parser.
    substituted_arguments = [arguments[0]]
    for argument in (argument.strip('[]') for argument in arguments[1:]):
        if substituted_arguments[-1] == '--cfg-options' and '=' not in argument:
            substituted_arguments.append('key=value')
        elif argument != '...':
            substituted_arguments.append('1' if re.fullmatch('[A-Z]', argument) else argument)
    with (
        _stop_after('parse_args'),
        _stop_after('parse_intermixed_args'),
        pytest.raises(ArgumentsParsedError),
    ):
        _run_program(substituted_arguments)


@contextmanager
def _stop_after(method):
    parse_arguments = getattr(argparse.ArgumentParser, method)

    def parse_and_stop(*args, **kwargs):
        parse_arguments(*args, **kwargs)
        raise ArgumentsParsedError

    with patch.object(argparse.ArgumentParser, method, parse_and_stop):
        yield


def _run_program(arguments):
    try:
        if arguments[0] == 'mmvp':
            main(arguments[1:])
            return
        path = [str(Path(arguments[1]).resolve().parent), *sys.path]
        with patch.multiple(sys, argv=arguments[1:], path=path), patch.dict(os.environ):
            runpy.run_path(arguments[1], run_name='__main__')
    except SystemExit as system_exit:
        assert not system_exit.code, f'{" ".join(arguments)} exited with {system_exit.code}'
