defaults:
  - submitit_slurm

timeout_min: 240
cpus_per_task: 4
mem_gb: 16
signal_delay_s: 60
max_num_timeout: 20 # a job that runs out of time is requeued, and resumes
