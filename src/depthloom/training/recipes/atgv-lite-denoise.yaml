# The shipped denoiser. --data is a folder that holds middlebury/train and, for textures, nyu/train.
model: atgv-denoise
objective: denoising
sources: {middlebury: 0.45, clutter: 0.25, rooms: 0.3}
crop: [128, 128]
batch: 5
steps: 7500
rate: 0.0025
weight_decay: 0.05
warmup: 30
decay_share: 0.7
clip: 1.0
average: 0.997
validate_every: 750
validation_samples: 64
stages:
  - {}
  # Wider windows and more floors, for wide bands.
  - {sources: {middlebury: 0.4, clutter: 0.2, rooms: 0.4}, crop: [160, 160], batch: 4, steps: 2000, seed: 42,
     rate: 0.0008, decay_share: 0.9, average: 0.99, validate_every: 400, validation_samples: 32}
  - &floors
    {sources: {middlebury: 0.3, clutter: 0.15, rooms: 0.55}, sensors: {rooms: {stereo: 0.9, structured-light: 0.05,
     time-of-flight: 0.05}}, crop: [160, 160], batch: 4, steps: 3200, seed: 43, rate: 0.001, decay_share: 0.8,
     average: 0.995, validate_every: 800, validation_samples: 32}
  - {<<: *floors, steps: 3600, seed: 44, validate_every: 900}
