name: beta_vae
_target_: flowmodes.models.beta_vae.BetaVae
latent_dim: 5
beta: 2e-2
beta_warmup: 0 # the share of the epochs in which β rises from zero
log_variance: -1 # of the posterior, before training
