defaults:
  - custom

path: sample:pinball_cases
test_cases: [re50, re90]
