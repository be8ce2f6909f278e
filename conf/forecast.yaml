defaults:
  - _dynamics
  - _self_

task: forecast
objective: horizon_at_least.val # the figure of metrics.json that a sweeper plug-in gets

model:
  name: forecaster
  _target_: flowmodes.dynamics.forecast.model.ForecastModel
  pod_modes: 96 # POD coefficients that are forecast with the latents; 0 takes the latents alone
  leap: auto # the snapshots that one step advances: several where they are nearly alike
  history: 2 # the leaps that a step reads
  rollout: 16 # the steps in a row that the end of training predicts
  noise: 0.05 # added to the history in training, relative to the coefficients' mean rms

network:
  width: 160
  depth: 2

optimizer:
  lr: 6e-3
  steps: 1500 # for 3,000 training snapshots; other records get 2/3 to 4 times as many

hydra:
  help:
    template: |
      usage: flowmodes forecast [-m] run=RUN [KEY=VALUE ...]

      Learn how a run's latents change in time, and score the forecasts beside three controls.
      With -m, sweep over comma-separated values.

        flowmodes forecast run=outputs/pinball
        flowmodes forecast -m run=outputs/pinball model.history=2,4 seed=0,1,2

      Change any of these settings with KEY=VALUE:

      $CONFIG
