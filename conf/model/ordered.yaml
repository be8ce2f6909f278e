name: ordered
_target_: flowmodes.models.ordered.OrderedAutoencoder
latent_dim: 5
