#!/usr/bin/env bash
# Usage: [GPUS=8] tools/slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [test.py's flags]
set -euo pipefail
source "$(dirname "$0")/launch.sh"
run_with_srun test "$@"
