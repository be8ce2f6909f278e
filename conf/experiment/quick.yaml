# @package _global_
# A first look, from a smaller network and a sixth of the default's steps.
defaults:
  - override /network: quick/compact

model:
  beta: 5e-3

loss:
  surrogates_limit: 0.5 # so few steps learn little by heart

optimizer:
  steps: 200

trainer:
  limit_train_batches: 10 # a long record is sampled
