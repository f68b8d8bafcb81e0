# dcga-lite, trained further on KITTI's scans and CamVid's skies. Those are for non-commercial use, and so is the result.
extends: dcga-lite
start: dcga-lite
sources:
  {nyu: 0.17, nyu-holes: 0.05, middlebury: 0.01, rooms: 0.03, clutter: 0.02, streets: 0.25, landmarks: 0.01,
   photos: 0.02, pandaset: 0.03, kitti: 0.33, camvid: 0.08}
steps: 1680
seed: 1
rate: 0.0008
warmup: 50
