# @package _global_
# Eivazi and others (2022), section 4.1.
data:
  test_fraction: 0

model:
  beta: 2e-2 # the paper's 1e-3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.latent_dim: 5,10,20
