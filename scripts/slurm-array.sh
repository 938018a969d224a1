#!/usr/bin/env bash
# An example of splitting a sweep over a Slurm job array, one shard to a node.
#
#   job=$(sbatch --parsable scripts/slurm-array.sh thesis)
#   job=${job%%;*}   # --parsable may print ID;CLUSTER
#   sbatch --dependency=afterany:"$job" --wrap "inorder plot results/$job/shard-* --out results/$job/merged"
#
# To repeat tasks that failed, name the first job. They resume in its folders, as the same shards:
#
#   INORDER_JOB=$job sbatch --array=3,7 scripts/slurm-array.sh thesis
#
# Without INORDER_JOB, an array that counts up from 0 or 1 is a whole sweep. Any other is a part of
# one whose tasks count from 1 to INORDER_SHARDS, which is 8 unless you set it.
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

refuse() {
    echo "$0: $1" >&2
    exit 2
}

task=${SLURM_ARRAY_TASK_ID:?submit this with sbatch}
job=${INORDER_JOB:-$SLURM_ARRAY_JOB_ID}
folder=results/${job%%;*}
# The number of the sweep's first task, and how many it has.
record=$folder/array

first=1 shards=${INORDER_SHARDS:-8}
if [[ -s $record ]]; then
    read -r first shards <"$record"
elif [[ -n ${INORDER_SHARDS:-} ]]; then
    ((SLURM_ARRAY_TASK_MIN > 0)) || first=0
elif [[ -n ${INORDER_JOB:-} ]]; then
    refuse "$record is missing; set INORDER_SHARDS to that job's number of tasks"
elif ((SLURM_ARRAY_TASK_MIN <= 1 && SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 == SLURM_ARRAY_TASK_COUNT)); then
    first=$SLURM_ARRAY_TASK_MIN shards=$SLURM_ARRAY_TASK_COUNT
else
    echo "$0: taking these tasks for a part of $shards; set INORDER_JOB or INORDER_SHARDS if they are not" >&2
fi
if ((SLURM_ARRAY_TASK_MIN < first || SLURM_ARRAY_TASK_MAX >= first + shards)); then
    refuse "the array has tasks outside $first to $((first + shards - 1)); set INORDER_JOB or INORDER_SHARDS"
fi

# Tasks start together, so none may see a part of this file.
mkdir -p "$folder"
echo "$first $shards" >"$record.$task"
mv "$record.$task" "$record"

shard=$((task - first + 1))
exec "${INORDER:-inorder}" run "$@" --shard "$shard/$shards" --out "$folder/shard-$shard"
