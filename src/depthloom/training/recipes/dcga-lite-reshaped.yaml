# Behind the shipped dcga-lite: prunes the dcga-lite-cpu that --from gives, and adds the sky.
extends: dcga-lite-cpu
reshape: true
config: {quarter_hidden: 48, hidden: [64, 64, 96], up: [0, 2, 1], sky: true}
sources:
  {nyu: 0.38, nyu-holes: 0.1, middlebury: 0.015, rooms: 0.025, clutter: 0.02, streets: 0.22, street-points: 0.1,
   landmarks: 0.015, photos: 0.065, pandaset: 0.06}
full_scans: 0.15
see_through: true
batch: 12
reuse: 2
steps: 1000
seed: 1
optimiser: whitened
rate: 0.0006
warmup: 20
decay_share: 0.3
average: 0.99
validate_every: 250
validation_samples: 24
