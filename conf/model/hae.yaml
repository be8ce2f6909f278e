name: hae
_target_: flowmodes.models.hae.HierarchicalAutoencoder
latent_dim: 5
