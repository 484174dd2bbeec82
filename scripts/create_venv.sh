#!/bin/sh
# Creates .venv with uv in it, unless it already has the version of $PYTHON or of .python-version.
set -eu

get_version() { "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])'; }

if [ -n "${PYTHON:-}" ]; then
    version=$(get_version "$PYTHON")
else
    version=$(cat .python-version)
fi
if [ -f .venv/.created ] && [ "$(get_version .venv/bin/python 2>/dev/null)" = "$version" ]; then
    exit
fi

python=${PYTHON:-$("$(dirname "$0")/find_python.sh" "$version")}
# If .venv is activated, $python is inside the directory that --clear empties.
python=$("$python" -c 'import sys; print(sys._base_executable)')
echo "Creating .venv with $python"
"$python" -m venv --clear .venv
.venv/bin/python -m pip install -qq --disable-pip-version-check \
    --constraint requirements/constraints.txt uv
touch .venv/.created
