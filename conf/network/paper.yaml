# @package _global_
# The layers and the training settings of Eivazi and others (2022).
network:
  name: paper
  _target_: flowmodes.networks.paper.Paper

optimizer:
  lr: 1e-3
  beta2: 0.999
  warmup: 0
  decay: 0
  patience: 100

data:
  batch_size: 16

trainer:
  max_epochs: 800
  check_val_every_n_epoch: 1
  precision: auto

# From random weights, a βVAE's latents need a start before β acts on them.
model:
  beta_warmup: 0.1
  log_variance: -3
