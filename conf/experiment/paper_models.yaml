# @package _global_
# Eivazi and others (2022), Figures 1 and 6 to 9.
data:
  test_fraction: 0

model:
  beta: 2e-2 # the paper's 1e-3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: pod,ae,hae,beta_vae
