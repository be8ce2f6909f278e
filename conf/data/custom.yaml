path: null # a store; for several cases a list, a pattern or a folder of stores
test_cases: [] # whole cases to test on; without any, the end of each case is test
case_axis: null # a store's axis that counts cases: null takes one named case, and false none
variables: null # the velocity components, else the only field
time_range: null # [first, last] in the store's time values; null for an open end
stride: 1

view: fields # or a channel's wall-parallel planes, or its wall-normal profiles
y_plus: null # the height of the planes; null takes whole volumes
wall_axis: "y"

# null takes the store's attribute of the same name.
walls: null
re_tau: null
periodic: null
mirror: null
radial_axis: null # else an axis named r or radius; false takes every axis as straight
augment: [] # which of `mirror` and `periodic` to apply at random in training

split: random # or blocked
val_fraction: 0.2
test_fraction: 0.1
gap_fraction: 0.05
split_seed: 0 # apart from `seed`, so that the jobs of a sweep share one split

memory_mb: auto # a larger store streams
batch_size: auto
