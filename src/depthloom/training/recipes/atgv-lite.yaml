# The default of upsample. The last stage adds a phone's misplaced edges.
model: atgv-lite
config: {local: true, steps: 0, pyramid: [4, 4, 4, 4], low_hidden: [24, 32, 32], handed: 12}
objective: upsampling
sources: {nyu: 0.32, middlebury: 0.38, clutter: 0.26, rooms: 0.03, blocks: 0.01}
crop: [128, 128]  # at a factor of 4
batch: 8
steps: 12000
rate: 0.001
weight_decay: 0.03
warmup: 30
decay_share: 0.95
clip: 1.0
average: 0.995
validate_every: 500
validation_samples: 96
stages:
  - {}
  - {sources: {nyu: 0.4, middlebury: 0.32, clutter: 0.24, rooms: 0.03, blocks: 0.01}, phones: 0.18, steps: 2000,
     seed: 33, rate: 0.00015, optimiser: whitened}
