# A short run after dcga-street: its saturated units revived, and mostly KITTI's scans. Non-commercial.
extends: dcga-lite-cpu
start: dcga-street
sources: {nyu: 0.12, nyu-holes: 0.03, rooms: 0.02, streets: 0.1, kitti: 0.68, camvid: 0.05}
full_scans: 0.25
see_through: true
reuse: 2
steps: 350
seed: 12
optimiser: whitened
soften: 4
rate: 0.0005
weight_decay: 0
warmup: 15
average: 0.98
pooled: true
validate_every: 1000
validation_samples: 8
