# @package _global_
# For modes that will meet new snapshots.
defaults:
  - override /model: ae
  - override /network: pod_mlp
  - override /loss: plain

data:
  split: blocked
  augment: [mirror, periodic]
  batch_size: 128

network:
  modes: 48
  windows: auto
  noise: auto
  width: 256
  depth: 6

optimizer:
  lr: 1.5e-3
  beta2: 0.99
  decay: 0.3
  steps: 4000

trainer:
  num_sanity_val_steps: -1 # the untrained, linear model wins unless training beats it on val
