#!/usr/bin/env bash
# One run on several nodes, with a process on each. docs/cluster.md explains it.
#
#   sbatch --nodes=2 --gpus-per-node=4 runs/nodes.sbatch fixmatch [FLAG...]
#
#SBATCH --job-name=fewlabels
#SBATCH --time=04:00:00
#SBATCH --ntasks-per-node=1
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# The srun of Slurm 22.05 does not inherit --cpus-per-task.
export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"
srun fewlabels train "$@"
status=$?

if ((status == 128 + $(kill -l USR1))); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
