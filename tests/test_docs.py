"""Runs the code blocks of README.md and docs/*.md, and checks their links.

A page's `bash` and `python` blocks run in order, in this process, in a separate working directory.
Tiny networks replace every backbone, and clips are sampled at two frames.

The working directory contains:

- `configs/`, `tools/` and `benchmarks/`; the class directories `clips`, `other_clips` (disjoint
  from all training data) and `data/clips/{train,test}`; and the directory `more_videos`.
- Any video, model, ONNX file or clip directory that the page names, generated on first use. A video
  lasts until the largest timestamp on a CSV or Python line that names it, so keep timestamps small.
- Each `csv` block, saved as the last `name.csv` in the preceding paragraph, or else as the next
  such name on the page. It never overwrites a file, so a block may also show a command's output.
- Each `python` block whose first line is `# name.py`, saved as that file. A config is also loaded.

A command is only validated (its files must exist and its parser must accept it) if it has a
PLACEHOLDER or [an option], needs a GPU, an official data set or a path outside the working
directory, or is a benchmark, an installation or a launcher. So is a block that follows
`<!-- not run: the reason -->`; in a Python block, the imports run. A program that is not listed in
tests/manual/ fails the test.
"""

import ast
import re
import shutil
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import pytest
from mmengine.config import Config
from mmengine.registry import Registry

import mmvp
from mmvp.engine.config import LOADERS, SAMPLERS, load_config
from mmvp.models.backbones import pretrained_clip
from tests.helpers import ROOT
from tests.manual.commands import (
    EXTERNAL_PROGRAMS,
    PROJECT_PROGRAMS,
    ensure_model,
    remove_existing_model,
    run_command,
)
from tests.manual.inputs import ensure_videos, populate_working_directory
from tests.manual.pages import find_anchors, find_links, parse_blocks
from tests.manual.shell import run_bash

PAGES = ['README.md', *sorted(f'docs/{path.name}' for path in ROOT.glob('docs/*.md'))]
PAGE_MODULE = 'page'


@pytest.fixture(scope='module')
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp('manual')
    with chdir(directory):
        populate_working_directory()
    return directory


@pytest.fixture(scope='module')
def get_model(template_directory, tmp_path_factory):
    """Return a function that fits one model on its first call, with `tiny_backbones` active."""

    @cache
    def fit_model():
        directory = tmp_path_factory.mktemp('manual_model') / 'model'
        mmvp.fit(template_directory / 'clips', directory)
        return directory

    return fit_model


@pytest.fixture
def tiny_backbones(monkeypatch, tiny_clip, tiny_video_models):
    resolve_name = pretrained_clip.resolve_name
    read_config, register_module = Config.fromfile, Registry._register_module

    def resolve_tiny_name(name):
        resolve_name(name)
        return resolve_name(tiny_clip)

    def register_temporarily(registry, module, module_name=None, force=False):
        if module.__module__ in (PAGE_MODULE, 'my_components'):
            monkeypatch.setitem(registry.module_dict, module_name or module.__name__, module)
        else:
            register_module(registry, module, module_name, force)

    monkeypatch.setattr(pretrained_clip, 'resolve_name', resolve_tiny_name)
    monkeypatch.setattr(
        Config, 'fromfile', lambda *args, **kwargs: shrink_config(read_config(*args, **kwargs))
    )
    monkeypatch.setattr(Registry, '_register_module', register_temporarily)


def shrink_config(config):
    config.model.num_frames = 2
    for extractor in config.model.get('extractors', ()):
        if extractor.type == 'VJEPA2Extractor':
            extractor.depth = 1
    loaders = [config[name] for name in LOADERS if config.get(name)]
    for loader in loaders:
        loader.update(num_workers=0, persistent_workers=False)
    for pipeline in [config.test_pipeline, *(loader.dataset.pipeline for loader in loaders)]:
        for transform in pipeline:
            if transform.type in SAMPLERS:
                transform.clip_len = 2
    if (config.get('train_cfg') or {}).get('warm_start'):
        config.train_cfg.warm_start.steps = 2
    return config


@pytest.fixture
def run_page(template_directory, get_model, tiny_backbones, tmp_path, monkeypatch):
    """Return a function that runs the code blocks of a Markdown text."""
    monkeypatch.chdir(shutil.copytree(template_directory, tmp_path / 'page', symlinks=True))
    monkeypatch.syspath_prepend(tmp_path / 'page')

    def run_page(text, page='page.md'):
        namespace = {'__name__': PAGE_MODULE}
        for block in parse_blocks(text):
            try:
                if block.language == 'bash':
                    handle_command = partial(
                        run_command, get_model=get_model, is_runnable=block.is_runnable
                    )
                    run_bash(block.code, PROJECT_PROGRAMS + EXTERNAL_PROGRAMS, handle_command)
                elif block.file is not None:
                    save_block(block)
                elif block.language == 'python':
                    run_python(block, page, namespace, get_model)
            except Exception as error:
                error.add_note(f'in the block at {page}:{block.line}')
                raise

    return run_page


def save_block(block):
    path = Path(block.file)
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(block.code)
    if block.language == 'csv':
        with chdir(path.parent):
            ensure_videos(block.code)
    elif '_base_' in block.code:
        load_config(path)


def run_python(block, page, namespace, get_model):
    tree = ast.increment_lineno(ast.parse(block.code), block.line - 1)
    if block.is_runnable:
        ensure_videos(block.code)
        for name in re.findall(r"\bout='([^']+)'", block.code):
            remove_existing_model(name)
        for name in re.findall(r"mmvp\.load\('([^']+)'", block.code):
            if f"out='{name}'" not in block.code:
                ensure_model(name, get_model)
    else:
        tree.body = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    exec(compile(tree, ROOT / page, 'exec'), namespace)


@pytest.mark.parametrize('page', PAGES)
def test_page_code_blocks_run(page, run_page):
    run_page((ROOT / page).read_text(encoding='utf-8'), page)


@pytest.mark.parametrize('page', PAGES)
def test_page_links_resolve(page):
    source = ROOT / page
    for path, anchor in find_links(source.read_text(encoding='utf-8')):
        target = source.parent / path if path else source
        assert target.exists(), f'{path} does not exist'
        assert not anchor or anchor in find_anchors(target.read_text(encoding='utf-8')), path


@pytest.mark.parametrize(
    ('command', 'message'),
    [
        ('mmvp check clips --no-such-flag', 'exited with 2'),
        ('mmvp predict new.mp4 --model clips', 'exited with error'),
        ('python tools/train.py CONFIG --shots many', 'exited with 2'),
        ('tools/slurm_test.sh gpu job CONFIG CHECKPOINT --amp', 'exited with 2'),
        ('python tools/test.py configs/wm_tm/missing.py', 'does not exist'),
        ('pip install ".[missing]"', 'names no extra'),
        ('make missing', 'no such target'),
        ('unlisted-program', 'bash exited with 127'),
    ],
)
def test_invalid_command_fails(command, message, run_page):
    with pytest.raises(AssertionError, match=message):
        run_page(f'```bash\n{command}\n```')


def test_page_generates_inputs_and_pipes_output(run_page):
    run_page(
        'Save `spans.csv`:\n\n```csv\nday.mp4,0:02,1:01.5,waving\n```\n\n'
        '```bash\nfor name in clips; do mmvp check $name | tail -1 > output.txt; done\n```'
    )
    with mmvp.video.VideoReader('day.mp4') as reader:
        assert 61.5 <= len(reader) / reader.fps < 64
    assert Path('spans.csv').read_text() == 'day.mp4,0:02,1:01.5,waving\n'
    assert Path('output.txt').read_text() == 'No problems found.\n'
