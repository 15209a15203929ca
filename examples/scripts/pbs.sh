#!/bin/sh
#PBS -N pbs-example
#PBS -t 1-3
#PBS -l nodes=1:ppn=2,mem=64mb
#PBS -l walltime=00:05:00
#PBS -j oe

cd "$PBS_O_WORKDIR" || exit
echo "index $PBS_ARRAYID cores $PBS_NUM_PPN"
