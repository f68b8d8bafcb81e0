# A dcga that trains in minutes on a CPU, and still embeds at full size. --data is a folder of NYU's training frames.
model: dcga
config:
  {stem_width: 16, widths: [16, 24, 24, 32, 40, 48], depths: [1, 1, 1, 1, 1, 1], decoder_widths: [32, 32, 24, 16, 16],
   drop_path: 0, propagation_steps: 3}
objective: dcga
protocol: points-125  # a quarter of the frame, at the density of 500 points
crop: [114, 152]
max_depth: 10
batch: 3
steps: 400
rate: 0.006
weight_decay: 0.01
warmup: 15
decay_share: 0.7
precision: float32
validate_every: 400
validation_samples: 8
