#!/usr/bin/env bash
# One run of a sweep for each task of a job array. docs/cluster.md explains it.
#
#   sbatch --array=0-53 --gpus=1 runs/sweep.sbatch runs/digits.toml [FLAG...]
#
#SBATCH --job-name=fewlabels
#SBATCH --time=04:00:00
#SBATCH --ntasks=1
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# The srun of Slurm 22.05 does not inherit --cpus-per-task.
export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"
srun fewlabels sweep "$@" --index="${SLURM_ARRAY_TASK_ID:?Submit this with sbatch --array}"
status=$?

if ((status == 128 + $(kill -l USR1))); then
  # Not by SLURM_JOB_ID, which for one of the tasks names the whole array.
  scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
