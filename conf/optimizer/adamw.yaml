defaults:
  - adam

_target_: torch.optim.AdamW
weight_decay: 1e-2
