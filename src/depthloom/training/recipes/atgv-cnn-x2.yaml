# The first stage of the shipped atgv-x2, which carries on from that of atgv.
extends: atgv-cnn
start: atgv-cnn
config: {factor: 2}
steps: 500
seed: 2
rate: 0.0007
validate_every: 250
