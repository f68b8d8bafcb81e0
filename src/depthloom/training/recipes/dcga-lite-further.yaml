# The last run behind the shipped dcga-lite, with its saturated units revived. Give dcga-lite-reshaped's weights by --from.
extends: dcga-lite-reshaped
reshape: false
soften: 4
steps: 4400
seed: 2
rate: 0.0004
weight_decay: 0.3
decay_share: 0.9
average: 0.995
validate_every: 400
