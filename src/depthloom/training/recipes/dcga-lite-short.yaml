# A small completion model with no sky, on a short budget, for comparing one change with another.
model: dcga-lite
objective: completion
sources: {nyu: 0.44, nyu-holes: 0.13, middlebury: 0.02, rooms: 0.08, clutter: 0.05, streets: 0.28}
crop: [192, 256]
batch: 4
steps: 1000
rate: 0.0012
weight_decay: 0.1
warmup: 30
decay_share: 0.85
clip: 3.0
validate_every: 1000
