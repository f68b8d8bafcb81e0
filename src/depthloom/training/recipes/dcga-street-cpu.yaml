# Behind the shipped dcga-street, from dcga-lite: KITTI's scans and CamVid's skies, on a CPU. Non-commercial.
extends: dcga-lite-further
soften: 0
sources:
  {nyu: 0.17, nyu-holes: 0.04, rooms: 0.02, streets: 0.1, street-points: 0.08, landmarks: 0.01, photos: 0.02,
   pandaset: 0.02, kitti: 0.46, camvid: 0.08}
batch: 8
steps: 1900
seed: 3
validate_every: 500
average: 0.99
validation_samples: 8
