#!/bin/sh
# Usage: install.sh VENV PIP_ARGUMENT... Installs at the locked versions. See docs/install.md.
set -eu
python=$1/bin/python
shift

# uv is several times faster. It does not read pip's configuration, which may name a mirror.
install_locked() {
    set -- --constraint requirements/constraints.txt "$@"
    .venv/bin/uv pip install --quiet --python "$python" "$@" ||
        "$python" -m pip install --no-compile "$@"
}

if [ -n "${TORCH_INDEX_URL:-}" ]; then
    install_locked --index-url "$TORCH_INDEX_URL" --force-reinstall --no-deps torch torchvision
fi
install_locked "$@"
# On ARM, mmvp does not require MMAction2, whose dependency decord has no build there.
install_locked --no-deps mmaction2
# OpenMMLab requires the desktop builds of OpenCV, which fail to import without libGL.
install_locked --force-reinstall --no-deps opencv-python-headless
