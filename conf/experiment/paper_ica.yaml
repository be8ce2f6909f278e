# @package _global_
# Wu and He (2022): ICA of wall-normal profiles, on the whole record, with their rule for
# dropping modes and their refit. Unlike model=ica alone, its modes depend on the seed.
defaults:
  - override /data: channel_profiles
  - override /model: ica

model:
  energy_percent: 99.999
  search: plain
  min_rho: 0.05
  refit: plain
