name: compact
_target_: flowmodes.networks.compact.Compact
cells: 300 # the most patches that a snapshot is cut into
smallest_patch: 16 # in grid points, on average; convolutions are slow on few channels
channels: 16 # of the feature maps, for each variable
modes: 96 # the width where feature maps meet the dense layers
width: 256
depth: 3
core_first: 0.9 # the share of the epochs in which only the dense layers train
core_batch: 64 # their batches are then at least this large, unless the data is augmented
outer_rate: 5 # the other layers then join them at this multiple of optimizer.lr
