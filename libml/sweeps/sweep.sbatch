#!/usr/bin/env bash
# One run of a sweep for each task of a job array. A task saves and requeues itself before its limit.
#SBATCH --job-name=fewlabels
#SBATCH --time=04:00:00
#SBATCH --ntasks=1
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# The srun of Slurm 22.05 does not inherit --cpus-per-task. If the job got its CPUs in another way,
# such as --cpus-per-gpu or --exclusive, srun must be given no number, and then takes them all.
if [[ -n ${SLURM_CPUS_PER_TASK:-} ]]; then
  export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
fi

# A job that is submitted from inside another inherits that one's binding and memory, which srun
# would refuse. And under --export=NONE, srun would pass on none of the variables below.
unset "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}" "${!SLURM_MEM_PER_@}"
export SLURM_EXPORT_ENV=ALL SRUN_EXPORT_ENV=ALL

train() {
  srun fewlabels sweep "$@" --index="${SLURM_ARRAY_TASK_ID:?Submit this with sbatch --array}"
}

# Each start adds a line to this file, and fewlabels deletes it whenever it saves new work.
export FEWLABELS_STALLS=$PWD/.stalls-$SLURM_JOB_ID
echo >> "$FEWLABELS_STALLS"

# A requeued job keeps what XLA compiles, for its later starts. TensorFlow's key for a program leaves
# out the card, so the folder's name has it. If that start fails, the cache may be why.
cache=.xla-cache-$SLURM_JOB_ID status=1
if ((${SLURM_RESTART_COUNT:-0})); then
  card=$(nvidia-smi --query-gpu=name,driver_version --format=csv 2>&1 | cksum | tr -d ' ')
  TF_XLA_FLAGS="--tf_xla_persistent_cache_directory=$cache/$card ${TF_XLA_FLAGS:-}" train "$@"
  status=$?
fi
if ((status == 1 || status == 128 + $(kill -l ABRT) || status == 128 + $(kill -l SEGV))); then
  train "$@"
  status=$?
fi

if ((status == 128 + $(kill -l USR1))) && [[ -e $FEWLABELS_STALLS ]] &&
  (($(wc -l < "$FEWLABELS_STALLS") >= 3)); then
  echo "error: Three starts in a row saved nothing. Submit this again with a longer --time." >&2
  status=1
fi

if ((status == 128 + $(kill -l USR1))); then
  # Not by SLURM_JOB_ID, which for one of the tasks names the whole array.
  scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
else
  rm -rf "$cache" "$FEWLABELS_STALLS"
fi
exit "$status"
