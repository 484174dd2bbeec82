"""The command line of tools/stock.py."""

import argparse
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

import mmaction

from mmvp.cli.common import report_input_errors
from mmvp.errors import InputError

TOOLS_DIRECTORY = Path(mmaction.__file__).parent / '.mim' / 'tools'


def find_tool(name: str) -> Path:
    if name.endswith('.py') and Path(name).is_file():
        return Path(name)
    matches = [path for path in TOOLS_DIRECTORY.rglob('*.py') if name in (path.stem, path.name)]
    if len(matches) != 1:
        raise InputError(f'{len(matches) or "no"} scripts are named {name!r} in {TOOLS_DIRECTORY}')
    return matches[0]


@report_input_errors()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description="Run an MMAction2 script with mmvp's patches and registered components."
    )
    parser.add_argument('tool', metavar='TOOL', help='a name such as confusion_matrix, or a file')
    parser.add_argument('arguments', nargs=argparse.REMAINDER, help='passed to the script')
    args = parser.parse_args(argv)
    script = str(find_tool(args.tool))
    import mmvp.plugin  # noqa: F401

    original_argv, sys.argv = sys.argv, [script, *args.arguments]
    try:
        runpy.run_path(script, run_name='__main__')
    except ModuleNotFoundError as error:  # MMAction2 does not declare its scripts' dependencies.
        raise InputError(f'{args.tool} requires {error.name}, which is not installed') from error
    finally:
        sys.argv = original_argv
