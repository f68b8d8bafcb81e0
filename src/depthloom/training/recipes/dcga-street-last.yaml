# The last run behind the shipped dcga-street, from dcga-street-cpu: more skies and few points. Non-commercial.
extends: dcga-street-cpu
sources: {nyu: 0.13, nyu-holes: 0.03, streets: 0.06, street-points: 0.12, landmarks: 0.01, kitti: 0.49, camvid: 0.16}
full_scans: 0.08
steps: 1400
seed: 4
rate: 0.0003
weight_decay: 0.1
