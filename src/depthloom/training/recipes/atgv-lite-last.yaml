# The last run behind the shipped upsampler: whitened, and with fewer phones.
extends: atgv-lite-further
sources: {nyu: 0.36, middlebury: 0.28, clutter: 0.31, rooms: 0.04, blocks: 0.01}
phones: 0.18
optimiser: whitened
steps: 1800
seed: 22
rate: 0.0003
pooled: true  # with one validation, this is the mean of the first and the last weights
validate_every: 1800
