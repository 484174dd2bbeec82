#!/usr/bin/env bash
# Usage: tools/dist_train.sh CONFIG PROCESSES [train.py's flags]
set -euo pipefail
source "$(dirname "$0")/launch.sh"
run_with_torchrun train "$2" "$1" "${@:3}"
