# A fifth of dcga-lite's work, with no attention or propagation, taught by it.
extends: dcga-lite
config:
  {galerkin: false, propagation: false, cell_width: 32, cell_hidden: 16, quarter_width: 32, quarter_hidden: 16,
   widths: [48, 64, 96], down: [0, 1, 1], up: [1, 1, 1]}
teacher: dcga-lite
steps: 2640
seed: 3
rate: 0.003
