# The second stage of the shipped atgv-x2: network and solver together.
extends: atgv-cnn-x2
start: atgv-cnn-x2
steps: 400
rate: 0.0005
solver_from: 0
seed: 3
validate_every: 200
