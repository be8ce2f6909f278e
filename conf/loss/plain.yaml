# The loss of Eivazi and others (2022), with nothing added.
surrogates: 0
surrogates_limit: 3
prefixes: 0
pruning: 0
correlation: 0
