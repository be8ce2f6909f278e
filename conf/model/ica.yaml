# @package _global_
model:
  name: ica
  _target_: flowmodes.models.ica.IcaModel
  latent_dim: null # a number unmixes that many POD modes and keeps them all

  # How many POD modes are unmixed when latent_dim is null.
  energy_percent: 99.99 # the rest is taken for noise
  max_components: 128 # for profiles
  field_components: 10 # the limit for anything else

  starts: 8
  max_iter: 200
  tolerance: 1e-4

  # For profiles. experiment=paper_ica has the paper's choices.
  search: consensus # the start most like the others; plain takes the highest contrast
  min_rho: 0 # a mode is kept if it holds this share of the energy at some height
  refit: relative # weights each height by 1/<u²>, which lowers ε; plain is the paper's
  max_variance: 4 # a start is unsound if a refitted coefficient's variance is larger
  error_percent: 1 # starts whose ε(y) stays under this are preferred

data:
  val_fraction: 0
  test_fraction: 0
