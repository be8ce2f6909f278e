# What forecast and sense share.
defaults:
  - _job
  - trainer: default
  - optimizer: adamw
  - logger: tensorboard
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: null # the folder of a finished run
trust: false # whether to run classes that it names

data: # the other data settings are the run's
  path: null # the run's store, if it has moved
  memory_mb: auto
  batch_size: 64

model:
  val_fraction: 0.12 # the last share of the snapshots before the run's gap
  mirror: true # also learn from the record's mirror image, if it declares one and bears it out

network:
  name: residual_mlp
  _target_: flowmodes.dynamics.networks.ResidualMlp

optimizer:
  beta2: 0.99
  weight_decay: 0.1
  stall_steps: null

trainer:
  gradient_clip_val: 1

callbacks: {}
