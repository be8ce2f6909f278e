# What train, forecast and sense share.
seed: 0
threads: auto
report: true # write report.html

hydra:
  output_subdir: null
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${flowmodes.suffix:}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${flowmodes.suffix:}
    subdir: ${flowmodes.job_name:${hydra.job.override_dirname}}
