# @package _global_
network:
  name: pod_mlp
  _target_: flowmodes.networks.dense.PodMlp
  modes: 192 # POD coefficients that the network sees
  width: 256
  depth: 3

optimizer:
  steps: 2000
