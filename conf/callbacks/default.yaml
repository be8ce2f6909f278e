scores:
  _target_: flowmodes.callbacks.scores.Scores
  ranking_samples: 32
  images: true
