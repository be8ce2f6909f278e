name: beta_vae
_target_: flowmodes.models.beta_vae.BetaVae
latent_dim: 5
beta: 2e-2
beta_warmup: auto # the share of the epochs in which β rises: 0, or 0.1 for network=paper
log_variance: auto # of the posterior before training: -1, or -3 for network=paper
