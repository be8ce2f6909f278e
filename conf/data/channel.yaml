defaults:
  - custom

path: sample:channel
view: planes
y_plus: 15
augment: [periodic]
