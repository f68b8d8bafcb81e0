# The second run of the shipped dcga-lite: short, gentle and with more rooms. --from is the result of the first.
extends: dcga-lite
start: dcga-lite
sources:
  {nyu: 0.52, nyu-holes: 0.13, middlebury: 0.01, rooms: 0.02, clutter: 0.02, streets: 0.2, landmarks: 0.01,
   photos: 0.03, pandaset: 0.06}
crop: [192, 256]
batch: 8
steps: 1100
reuse: 1
echo: false
seed: 4
rate: 0.0003
weight_decay: 0
warmup: 20
decay_share: 1
average: 0.99
validate_every: 550
validation_samples: 16
