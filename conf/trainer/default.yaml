# Arguments of Lightning's Trainer; add others with +trainer.NAME=VALUE.
max_epochs: auto # enough for optimizer.steps; for the HAE, in each stage
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true # auto is bfloat16 where the hardware has it
check_val_every_n_epoch: auto
num_sanity_val_steps: 0
gradient_clip_val: null
limit_train_batches: null
enable_progress_bar: true
