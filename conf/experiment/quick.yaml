# @package _global_
# A first look: a sixth of the default training.
model:
  beta: 1e-2

optimizer:
  steps: 310

trainer:
  check_val_every_n_epoch: 6
