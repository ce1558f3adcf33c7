#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=5
set -e

# This setting makes the job fail if it has no GPU. By default, twinmem would run on the CPU.
export TWINMEM_BACKEND=${TWINMEM_BACKEND:-cuda}
# The budget applies to each process. The ranks of a node together get half of its memory.
export TWINMEM_PINNED_BUDGET=$((50 / SLURM_NTASKS_PER_NODE))%

# In Slurm 22.05 and 23.02, srun does not inherit --cpus-per-task from sbatch.
launch=(srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit)

"${launch[@]}" twinmem-info --measure
TWINMEM_PROFILE=profile-$SLURM_JOB_ID.html "${launch[@]}" ./one_rank_per_gpu
