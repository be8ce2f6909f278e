# @package _global_
# A first look, from under a third of the default training.
optimizer:
  steps: 470

trainer:
  check_val_every_n_epoch: 6
