# @package _global_
# The network of experiment=quick, with the rate that suits it.
defaults:
  - /network/compact@network
  - _self_

network:
  smallest_patch: 64
  width: 128
  core_first: 0.95
  core_batch: 128
  outer_rate: 1

optimizer:
  lr: 1e-2
  decay: 0.5
