# The last run behind the shipped dcga-lite, from dcga-lite-reshaped: its saturated units are revived first.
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
