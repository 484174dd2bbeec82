"""Adds the configs, model index and tools to the wheel, under `.mim/`, where `mim` expects them."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithConfigs(build_py):
    def run(self) -> None:
        super().run()
        for directory in ('configs', 'tools'):
            destination = Path(self.build_lib, 'mmvp', '.mim', directory)
            shutil.rmtree(destination, ignore_errors=True)
            shutil.copytree(directory, destination, ignore=shutil.ignore_patterns('__pycache__'))
        shutil.copyfile('model-index.yml', destination.with_name('model-index.yml'))


setup(cmdclass={'build_py': BuildWithConfigs})
