#!/usr/bin/env bash
# An example of splitting a sweep over a Slurm job array, one shard to a node.
#
#   job=$(sbatch --parsable scripts/slurm-array.sh thesis)
#   sbatch --dependency=afterany:"$job" --wrap "inorder plot results/$job/shard-* --out results/$job/merged"
#
# The arguments go to `inorder run`. Set INORDER if the binary is not on the PATH. Shards merge only
# if their nodes are of one model, so add --constraint on a mixed cluster. A requeued task resumes.
#
#SBATCH --job-name=inorder
#SBATCH --array=1-8
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --time=1:00:00
set -euo pipefail

shard=$((${SLURM_ARRAY_TASK_ID:?submit this with sbatch} - SLURM_ARRAY_TASK_MIN + 1))
exec "${INORDER:-inorder}" run "$@" \
    --shard "$shard/$SLURM_ARRAY_TASK_COUNT" --out "results/$SLURM_ARRAY_JOB_ID/shard-$shard"
