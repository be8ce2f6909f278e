name: ae
_target_: flowmodes.models.autoencoder.Autoencoder
latent_dim: 5
