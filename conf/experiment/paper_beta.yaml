# @package _global_
# Eivazi and others (2022), Figure 5.
data:
  test_fraction: 0

model:
  latent_dim: 10

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      # The paper's 1e-4, 5e-4, 1e-3 and 2.5e-3, then two that are large enough to collapse latents.
      model.beta: 2e-3,1e-2,2e-2,5e-2,1e-1,2e-1
