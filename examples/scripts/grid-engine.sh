#!/bin/sh
#$ -N grid-engine-example
#$ -t 1-3
#$ -pe smp 2
#$ -l h_vmem=32M,h_rt=0:5:0
#$ -cwd -j y

echo "index $SGE_TASK_ID cores $NSLOTS"
