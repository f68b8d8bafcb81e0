# dcga-lite's layers, moved to a grid of a quarter and taught by dcga-lite. It sees more holes, since it fills denoise's.
extends: dcga-lite
model: dcga-nano
config: {quarter_hidden: 48, hidden: [64, 64, 96], up: [0, 2, 1], sky: true, steps: 2}
start: dcga-lite
teacher: dcga-lite
sources:
  {nyu: 0.33, nyu-holes: 0.26, middlebury: 0.025, tartanair: 0.035, rooms: 0.015, clutter: 0.02, streets: 0.15,
   street-points: 0.035, landmarks: 0.01, photos: 0.05, pandaset: 0.07}
spoilers:
  {poles: 0.06, vanished: 0.45, ragged: 0.05, ghosts: 0.15, rims: 0.06, low: 0.12, band: 0.03, dust: 0.12,
   outliers: 0.05, displaced: 0.5}
crop: [192, 256]
batch: 8
reuse: 2
echo: false
optimiser: whitened
rate: 0.0006
warmup: 20
validate_every: 200
stages:
  - {steps: 1200, seed: 3, decay_share: 0}
  # Prune the blocks that cost the most time.
  - {steps: 3400, seed: 4, rate: 0.0005, decay_share: 0.9, start: null, reshape: true,
     config: &pruned {cell_hidden: 32, quarter_hidden: 24, hidden: [32, 64, 96]}}
  # Things that return nothing, with no teacher, which is too sure of what it fills them with.
  - &holes
    {steps: 560, seed: 5, rate: 0.0002, decay_share: 1, start: null, teacher: null, average: 0.98, validate_every: 280,
     validation_samples: 16, config: *pruned,
     sources: {nyu: 0.22, nyu-holes: 0.5, middlebury: 0.03, tartanair: 0.05, rooms: 0.02, clutter: 0.02, streets: 0.08,
               street-points: 0.02, photos: 0.02, pandaset: 0.04},
     spoilers: &faults {poles: 0.05, vanished: 0.6, ragged: 0.02, ghosts: 0.1, rims: 0.03, low: 0.12, band: 0.02,
                        dust: 0.12, outliers: 0.04, displaced: 0.5}}
  # With the teacher again. The mean of this stage's start and end is better than either.
  - {steps: 3600, seed: 6, rate: 0.00045, decay_share: 0.9, start: null, average: 0.99, pooled: true,
     validate_every: 3600, config: *pruned, spoilers: {<<: *faults, vanished: 0.55},
     sources: {nyu: 0.25, nyu-holes: 0.37, middlebury: 0.04, tartanair: 0.05, rooms: 0.02, clutter: 0.02, streets: 0.12,
               street-points: 0.025, landmarks: 0.005, photos: 0.03, pandaset: 0.07}}
  - {<<: *holes, steps: 1000, seed: 7, rate: 0.00012, average: 0.995, validate_every: 500,
     spoilers: {<<: *faults, vanished: 0.8},
     sources: {nyu: 0.17, nyu-holes: 0.48, middlebury: 0.05, tartanair: 0.07, rooms: 0.06, clutter: 0.03, streets: 0.07,
               street-points: 0.015, photos: 0.015, pandaset: 0.04}}
