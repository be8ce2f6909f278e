# What training adds to the paper's loss. docs/methods.md explains each term.
surrogates: auto # weight of rebuilding random mixtures of the snapshots
surrogates_limit: 3 # the most that auto chooses; the HAE adds a third
prefixes: 0.05 # βVAE: weight of rebuilding from the first few latents alone
pruning: 0.3 # βVAE: at first, latent i pays β (1 + pruning × i); weak ones are then switched off
correlation: 1 # βVAE: weight, in units of β, of the latents' squared covariances
