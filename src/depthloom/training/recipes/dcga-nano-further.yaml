# The last run behind the shipped dcga-nano: its saturated units revived, mostly on rooms, and with no teacher.
extends: dcga-street-further
start: dcga-nano
sources:
  {nyu: 0.54, nyu-holes: 0.1, middlebury: 0.02, rooms: 0.03, clutter: 0.02, streets: 0.11, landmarks: 0.01,
   photos: 0.05, pandaset: 0.12}
full_scans: 0.15
steps: 450
seed: 15
rate: 0.0004
average: 0.99
validate_every: 150
