defaults:
  - _job
  - _self_
  - data: urban
  - trainer: default
  - loss: guarded
  - optimizer: adam
  - callbacks: default
  - logger: tensorboard
  - model: beta_vae
  - network: compact
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

init: null # a run to fine-tune: this one starts from its weights, mean and scale
objective: E_k.val # the figure of metrics.json that a sweeper plug-in gets

hydra:
  help:
    template: |
      usage: flowmodes train [-m] [--config-dir DIR] [KEY=VALUE ...]

      Fit a model and print its scores beside POD's. With -m, sweep over comma-separated values.

        flowmodes train data=custom data.path=flow.zarr model=ordered model.latent_dim=3
        flowmodes train -m model.beta=5e-3,2e-2 seed=0,1,2

      Choose from these groups with GROUP=OPTION:

      $APP_CONFIG_GROUPS
      Change any of these settings with KEY=VALUE:

      $CONFIG
