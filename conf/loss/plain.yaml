# The loss of Eivazi and others (2022), with nothing added.
surrogates: 0
prefixes: 0
pruning: 0
correlation: 0
