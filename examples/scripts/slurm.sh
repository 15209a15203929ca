#!/bin/sh
#SBATCH --job-name=slurm-example
#SBATCH --array=1-3
#SBATCH --cpus-per-task=2
#SBATCH --mem=64M
#SBATCH --time=5:00

echo "index $SLURM_ARRAY_TASK_ID cores $SLURM_CPUS_ON_NODE"
