defaults:
  - custom

path: sample:urban
