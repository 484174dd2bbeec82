# Sourced by the dist_ and slurm_ scripts. The environment variables match MMAction2's.
tools_directory=$(dirname "${BASH_SOURCE[0]}")

# MMEngine imports yapf, whose first import writes a cache that another rank could read while the
# cache file is incomplete.
"${PYTHON:-python}" -c 'import yapf'

run_with_torchrun() {
    exec "${PYTHON:-python}" -m torch.distributed.run \
        --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" --nproc-per-node "$2" \
        --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
        "$tools_directory/$1.py" "${@:3}" --launcher pytorch
}

run_with_srun() {
    local gpus=${GPUS:-8}
    local per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
    # SRUN_ARGS is unquoted because it contains several arguments.
    exec srun --partition "$2" --job-name "$3" --gres "gpu:$per_node" --ntasks "$gpus" \
        --ntasks-per-node "$per_node" --cpus-per-task "${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 \
        ${SRUN_ARGS:-} "${PYTHON:-python}" -u "$tools_directory/$1.py" "${@:4}" --launcher slurm
}
