name: pod
_target_: flowmodes.models.pod.PodModel
latent_dim: 5
