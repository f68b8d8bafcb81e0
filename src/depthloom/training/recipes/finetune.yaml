# Adapt a completion model to your own sensor; ground truth is optional. Give --from and --data.
objective: finetune
spoilers:
  {poles: 0.1, vanished: 0.1, ragged: 0.05, ghosts: 0.15, rims: 0.05, low: 0.05, band: 0.03, dust: 0.12, outliers: 0.1}
anchor: 0.3
crop: [160, 320]
batch: 4
steps: 1000
rate: 0.0003
warmup: 10
clip: 3.0
average: 0.99
freeze_norms: true
validate_every: 100
validation_frames: 3
