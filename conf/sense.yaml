defaults:
  - _dynamics
  - _self_

task: sense
objective: E_k.val # the figure of metrics.json that a sweeper plug-in gets

sensors:
  count: null # how many to place; 3 unless there are positions
  positions: null # such as [[5,0.5],[8,-1]], or [{x:5,y:0.5,variable:p}]
  variables: null # what they read: any fields of the store; null takes the run's
  region: null # where to place them, such as {x:[2,10],y:[-2,2]}
  noise: 0.02 # added to each signal in training and in scoring, relative to its rms

model:
  name: estimator
  _target_: flowmodes.dynamics.sense.model.SensorModel
  pod_modes: 128 # POD coefficients that are estimated with the latents; 0 takes the latents alone
  history: 24 # the readings that an estimate uses, the present one included

data:
  batch_size: 256

network:
  width: 96
  depth: 3

optimizer:
  lr: 1e-2
  steps: 1000 # for 3,000 training snapshots; other records get 2/3 to 4 times as many

trainer:
  num_sanity_val_steps: -1 # the linear start wins unless it is beaten on val

hydra:
  help:
    template: |
      usage: flowmodes sense [-m] run=RUN [KEY=VALUE ...]

      Learn to estimate the whole field from the recent readings of a few sensors.
      With -m, sweep over comma-separated values.

        flowmodes sense run=outputs/pinball sensors.count=3 'sensors.region={x:[2,10]}'
        flowmodes sense run=outputs/pinball sensors.variables=v 'sensors.positions=[[4,1],[8,0]]'

      Change any of these settings with KEY=VALUE:

      $CONFIG
