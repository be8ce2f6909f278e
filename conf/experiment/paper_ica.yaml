# @package _global_
# Wu and He (2022): ICA of wall-normal profiles, on the whole record.
defaults:
  - override /data: channel_profiles
  - override /model: ica
