#!/usr/bin/env bash
# Usage: [GPUS=8] tools/slurm_train.sh PARTITION JOB_NAME CONFIG [train.py's flags]
set -euo pipefail
source "$(dirname "$0")/launch.sh"
run_with_srun train "$@"
