# @package model
# From random weights, a βVAE's latents need a start before β acts on them.
beta_warmup: 0.1
log_variance: -3
