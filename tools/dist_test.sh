#!/usr/bin/env bash
# Usage: tools/dist_test.sh CONFIG CHECKPOINT PROCESSES [test.py's flags]
set -euo pipefail
source "$(dirname "$0")/launch.sh"
run_with_torchrun test "$3" "$1" "$2" "${@:4}"
