defaults:
  - default

strategy: ddp
devices: auto # every GPU, or two CPU processes
