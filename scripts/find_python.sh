#!/bin/sh
# Usage: find_python.sh VERSION. Prints the path of an installed Python of that minor version.
version=$1

print_if_matching() {
    "$1" -c 'import sys
sys.exit("%d.%d" % sys.version_info[:2] != sys.argv[1] or print(sys.executable))' \
        "$version" 2>/dev/null && exit
}

print_if_matching "python$version"
print_if_matching python3
for candidate in "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"*/bin/python \
    /usr/local/bin/"python$version" /opt/homebrew/bin/"python$version" /usr/bin/"python$version"; do
    print_if_matching "$candidate"
done
print_if_matching "$(uv python find --system "$version" 2>/dev/null)"

echo "error: Python $version was not found. Install it with 'uv python install $version'," \
    "'pyenv install $version' or from https://www.python.org/downloads/," \
    "or name an interpreter: make PYTHON=/path/to/python" >&2
exit 1
