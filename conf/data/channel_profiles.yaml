defaults:
  - custom

path: sample:channel
view: profiles
