#!/usr/bin/env bash
# Installs the wheel on the latest Python, outside the checkout, and runs the README's commands on
# synthetic clips with the real weights. Run `make .venv/.created` first.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONDONTWRITEBYTECODE PYTHONPATH
export UV_TLS_CA_STORE=${UV_TLS_CA_STORE:-system}

python=$(scripts/find_python.sh 3.15)
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT

# Builds the sdist, and the wheel from the sdist.
.venv/bin/uv build --quiet --python "$python" --out-dir "$directory/dist"
"$python" -m venv "$directory/venv"
wheel=$(echo "$directory"/dist/*.whl)
scripts/install.sh "$directory/venv" "${wheel}[onnx]"

cd "$directory"
PATH=$directory/venv/bin:$PATH
python -c "
from pathlib import Path
from mmvp.datasets.synthetic import write_synthetic_clips
write_synthetic_clips(Path('clips'), train=2, test=1, classes=('Bouncing', 'Waving'))"

{
    mmvp fit clips/train --shots 2 --out model
    mmvp predict clips/test/Waving --model model --json > prediction.json
} 2> stderr.txt || { cat stderr.txt >&2; exit 1; }
if grep 'Warning' stderr.txt; then
    echo 'error: fit or predict printed a warning' >&2
    exit 1
fi
python -c "
import json
scores = json.load(open('prediction.json'))['scores']
assert sorted(scores) == ['Bouncing', 'Waving'] and abs(sum(scores.values()) - 1) < 1e-3, scores"

expect_onnx_error() {
    if "$@" 2> stderr.txt || ! grep 'ONNX Runtime has no build for Python 3.15' stderr.txt; then
        cat stderr.txt >&2
        echo "error: '$*' did not report that ONNX Runtime is unavailable" >&2
        exit 1
    fi
}
expect_onnx_error mmvp export --model model --out model.onnx
touch model.onnx
expect_onnx_error mmvp predict clips/test/Waving --model model.onnx
echo "The wheel works on $(python --version)."
