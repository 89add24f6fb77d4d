#!/bin/bash -e
#SBATCH --job-name=solve
#SBATCH -p mpi
#SBATCH -N2 --ntasks 16   # eight on each
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=512M
#SBATCH --time=1-12
#SBATCH --array=1-9:2%3
#SBATCH --chdir=/work/tides
#SBATCH --output=logs/%x-%A_%a.out
#SBATCH --export=MESH=fine
#SBATCH --mail-type=END

module load openmpi
srun ./solve --case "${SLURM_ARRAY_TASK_ID}" --title "Zürich"
