import json
import os
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest
from modelindex.load_model_index import load

from mmvp.apis.scaffold import copy_scaffold
from mmvp.cli.commands import run_scaffold
from mmvp.errors import InputError
from tests.helpers import ROOT, run_program

# One process runs every command, because each start-up takes seconds.
INSTALLED_PACKAGE_PROGRAM = """
import runpy, sys
from mmvp.apis.scaffold import copy_scaffold

clips, backbone = sys.argv[1:]
print(copy_scaffold.__code__.co_filename)
copy_scaffold('.')
for sys.argv[1:] in (
    ['fit', clips, '--out', 'model', '--backbone', backbone, '--shots', '1', '--preset', 'small'],
    ['predict', clips + '/test/Waving', '--model', 'model', '--trust', '--json'],
):
    try:
        runpy.run_path('../site/bin/mmvp', run_name='__main__')
    except SystemExit as system_exit:
        assert not system_exit.code, system_exit.code
"""


def list_files(directory):
    files = (path for path in directory.rglob('*') if path.is_file())
    return {path.relative_to(directory) for path in files if '__pycache__' not in path.parts}


def test_wheel_is_complete_and_runs_outside_checkout(clips, tiny_clip, tmp_path):
    source_directory, site_directory, work_dir = (
        tmp_path / 'source',
        tmp_path / 'site',
        tmp_path / 'work',
    )
    source_directory.mkdir()
    for path in ROOT.iterdir():
        if path.is_file():
            shutil.copy(path, source_directory)
        elif path.name in ('mmvp', 'configs', 'tools', 'requirements'):
            shutil.copytree(path, source_directory / path.name)
    # Build the wheel from the sdist, as for a release.
    run_program(
        '-c',
        'import setuptools.build_meta as b; b.build_sdist(".")',
        cwd=source_directory,
        PYTHONPATH='',
    )
    flags = ['--no-deps', '--no-index', '--no-build-isolation', '--no-compile', '--no-cache-dir']
    run_program(
        '-m',
        'pip',
        'install',
        *flags,
        '--target',
        site_directory,
        *source_directory.glob('*.tar.gz'),
        PYTHONPATH='',
    )

    # Compare file lists, because an editable install would mask files missing from the wheel.
    data_files = {
        Path(name, file) for name in ('configs', 'tools') for file in list_files(ROOT / name)
    }
    mim_files = {Path('.mim', file) for file in [*data_files, 'model-index.yml']}
    assert list_files(site_directory / 'mmvp') == list_files(ROOT / 'mmvp') | mim_files

    work_dir.mkdir()
    result = run_program(
        '-c',
        INSTALLED_PACKAGE_PROGRAM,
        clips,
        tiny_clip,
        cwd=work_dir,
        PYTHONPATH=str(site_directory),
    )
    lines = result.stdout.splitlines()
    assert site_directory in Path(lines[0]).parents
    assert sorted(json.loads(lines[-1])['scores']) == ['Bouncing', 'Spinning', 'Waving']
    assert {file for file in data_files if file.suffix != '.yml'} < list_files(work_dir)


def test_scaffold_restores_missing_files_and_keeps_edits(tmp_path, capsys):
    run_scaffold(Namespace(directory=str(tmp_path)))
    assert capsys.readouterr().out.startswith(f'Added {len(list_files(tmp_path))} files')
    edited_path, deleted_path = (
        tmp_path / 'configs/_base_/runtime.py',
        tmp_path / 'tools/dist_train.sh',
    )
    edited_path.write_text('edited')
    deleted_path.unlink()
    assert copy_scaffold(tmp_path) == [deleted_path]
    assert edited_path.read_text() == 'edited'
    assert os.access(deleted_path, os.X_OK)
    with pytest.raises(InputError, match='is not a '):
        copy_scaffold(edited_path)


def test_model_index_lists_every_main_config():
    indexed_configs = {
        model.name: model.config for model in load(str(ROOT / 'model-index.yml')).models
    }
    configs = [path.relative_to(ROOT) for path in ROOT.glob('configs/[!_]*/*.py')]
    assert indexed_configs == {
        f'{path.parent.name}_{path.stem}': path.as_posix() for path in configs
    }


def run_script(name, *arguments, cwd):
    """Run a script of scripts/ with the system default PATH and an empty home directory."""
    environment = dict(PATH=os.defpath, HOME=str(cwd), PYENV_ROOT=str(cwd / 'pyenv'))
    command = [ROOT / 'scripts' / name, *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_find_python_returns_requested_version(tmp_path):
    version = '{}.{}'.format(*sys.version_info)
    interpreter = tmp_path / f'pyenv/versions/{version}.1/bin/python'
    interpreter.parent.mkdir(parents=True)
    interpreter.symlink_to(sys.executable)
    path = run_script('find_python.sh', version, cwd=tmp_path).stdout.strip()
    assert subprocess.check_output([path, '-V'], text=True).startswith(f'Python {version}.')


def test_create_venv_keeps_environment_if_interpreter_is_missing(tmp_path):
    (tmp_path / '.python-version').write_text('3.99\n')
    (tmp_path / '.venv/bin').mkdir(parents=True)
    (tmp_path / '.venv/bin/python').symlink_to(sys.executable)
    (tmp_path / '.venv/.created').touch()
    result = run_script('create_venv.sh', cwd=tmp_path)
    assert result.returncode == 1
    assert "Python 3.99 was not found. Install it with 'uv python install 3.99'" in result.stderr
    assert (tmp_path / '.venv/.created').exists()
