# Add any other argument of the class with +optimizer.NAME=VALUE.
_target_: torch.optim.Adam
lr: 5e-3
beta2: 0.95 # for optimisers with `betas`

steps: 1200 # what trainer.max_epochs=auto aims at
warmup: 0.05 # the share of the epochs in which the rate rises
warmup_steps: 0 # it rises for at least this many steps
decay: 0.7 # the final share in which it falls to zero
scheduler: null # a PyTorch scheduler that steps after each epoch, in place of the rise and fall
patience: null # epochs without a better model before the decay, or the stop, begins
stall_steps: 300 # a network that learns nothing for this long is stopped
