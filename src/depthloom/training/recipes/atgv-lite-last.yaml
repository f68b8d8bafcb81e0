# The last run behind the shipped upsampler: whitened, and with fewer phones.
extends: atgv-lite-further
sources: {nyu: 0.36, middlebury: 0.28, clutter: 0.31, rooms: 0.04, blocks: 0.01}
phones: 0.18
optimiser: whitened
steps: 1800
seed: 22
rate: 0.0003
solver_from: 0.95
average: 0.997
validate_every: 300
