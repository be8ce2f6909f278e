# @package _global_
network:
  name: pod_mlp
  _target_: flowmodes.networks.dense.PodMlp
  modes: 192 # POD coefficients that the network sees
  windows: 1 # 1 is plain POD; more localise its modes, and auto chooses on val
  noise: 0 # the share of the variance that training replaces with Gaussian noise, or auto
  width: 256
  depth: 3
