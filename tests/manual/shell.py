"""Runs a script in bash, which forwards each program's arguments to this process."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

# The script's PATH contains only these executables.
UTILITIES = ('cat', 'cp', 'grep', 'head', 'ls', 'mkdir', 'mkfifo', 'mktemp', 'mv', 'sed', 'tail')

FORWARD_SCRIPT = r"""
forward() {
    local call; call=$(mktemp -d "$CALLS/call.XXXXXX")
    printf '%s\0' "$PWD" "$@" > "$call/arguments"
    mkfifo "$call/output"
    echo "$call" > "/dev/fd/$REQUESTS"
    cat "$call/output"
}
set -e
"""


def run_bash(code, programs, handle_command):
    """Run a script. For `programs` and any path, `handle_command(arguments)` returns stdout."""
    paths = re.findall(r'(?<!\S)[\w.-]*/[\w./-]+(?!\S)', code)
    functions = ''.join(f'{name}() {{ forward {name} "$@"; }}\n' for name in {*programs, *paths})
    read_fd, write_fd = os.pipe()
    with TemporaryDirectory() as directory, os.fdopen(read_fd) as requests:
        for name in UTILITIES:
            Path(directory, name).symlink_to(shutil.which(name))
        bash = subprocess.Popen(
            [shutil.which('bash'), '--norc', '-c', functions + FORWARD_SCRIPT + code],
            env=dict(PATH=directory, CALLS=directory, HOME=str(Path.cwd()), REQUESTS=str(write_fd)),
            stdin=subprocess.DEVNULL,
            pass_fds=[write_fd],
            start_new_session=True,
        )
        os.close(write_fd)
        try:
            for call_directory in (Path(line.strip()) for line in requests):
                cwd, *arguments = (call_directory / 'arguments').read_text().split('\0')[:-1]
                with chdir(cwd):
                    output = handle_command(arguments)
                with suppress(BrokenPipeError):
                    (call_directory / 'output').write_text(output)
        except BaseException:
            os.killpg(bash.pid, signal.SIGKILL)
            raise
        finally:
            bash.wait()
    assert bash.returncode == 0, f'bash exited with {bash.returncode}'
