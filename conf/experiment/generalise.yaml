# @package _global_
# For modes that will meet new snapshots.
defaults:
  - override /model: ae
  - override /network: pod_mlp

data:
  split: blocked
  augment: [mirror, periodic]
  batch_size: 128

network:
  modes: 24
  windows: auto
  noise: 0.7
  width: 128
  depth: 4

optimizer:
  lr: 3e-3
  decay: 0.3
  steps: 4000

trainer:
  num_sanity_val_steps: -1 # the untrained, linear model wins unless training beats it on val
