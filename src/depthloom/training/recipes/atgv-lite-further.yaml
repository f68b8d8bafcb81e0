# The last run but one behind the shipped upsampler: on local scale, and with a phone's misplaced edges.
extends: atgv-lite
start: atgv-lite
config: {local: true}
sources: {nyu: 0.3, middlebury: 0.36, clutter: 0.27, rooms: 0.06, blocks: 0.01}
phones: 0.35
steps: 3000
seed: 21
rate: 0.0004
weight_decay: 0.03
solver_from: 0.95
average: 0.997
