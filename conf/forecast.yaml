defaults:
  - _dynamics
  - _self_

task: forecast
objective: horizon_at_least.val # the figure of metrics.json that a sweeper plug-in gets

model:
  name: forecaster
  _target_: flowmodes.dynamics.forecast.model.ForecastModel
  pod_modes: 48 # POD coefficients that are forecast with the latents; 0 takes the latents alone
  history: 4 # the snapshots that a step reads
  rollout: 10 # the steps in a row that the last quarter of training predicts
  noise: 0.05 # added to the history in training, relative to each series' rms

optimizer:
  steps: 2400 # for 2,000 training snapshots; longer records get up to twice as many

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
