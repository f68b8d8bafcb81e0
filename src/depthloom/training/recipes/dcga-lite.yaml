# A completion model from random weights, on a GPU: the start of dcga-vit and the teacher of dcga-nano.
model: dcga-lite
config: {cell_hidden: 24, quarter_hidden: 32, down: [0, 2, 1], sky: true}
objective: completion
sources:
  {nyu: 0.3, nyu-holes: 0.09, middlebury: 0.02, rooms: 0.07, clutter: 0.05, streets: 0.35, landmarks: 0.03,
   photos: 0.05, pandaset: 0.04}
crop: [224, 288]
batch: 40
steps: 9000
reuse: 12
echo: true
rate: 0.002
weight_decay: 0.1
warmup: 100
decay_share: 0.85
clip: 3.0
average: 0.995
validate_every: 5000
validation_samples: 40
