# @package _global_
# The layers and the training settings of Eivazi and others (2022).
defaults:
  - override /loss: plain

network:
  name: paper
  _target_: flowmodes.networks.paper.Paper

optimizer:
  lr: 1e-3
  beta2: 0.999
  warmup: 0
  warmup_steps: 100 # not the paper's: at the full rate from the first step, tanh saturates for good
  decay: 0
  patience: 100

data:
  batch_size: 16

trainer:
  max_epochs: 800
  check_val_every_n_epoch: 1
  precision: auto
