defaults:
  - custom

path: sample:pinball
