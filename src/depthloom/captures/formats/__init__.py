"""One module for each layout or recording, with two functions.

`recognises(path, job)` is quick and reads no frame. `list_capture(path, *, ...)` returns a `Listing`. Its keywords are
the fields of `Inputs` that it takes, and, if it wants them, `job` and `calibrated`: whether the user gave a calibration
or a field of view. `image`, `calib`, `poses` and `confidence` are added afterwards to a format that does not take them.
"""

# The first that recognises a path reads it.
FORMATS = (
    "bag",
    "stray",
    "record3d",
    "file",
    "kitti_raw",
    "kitti_odometry",
    "scannet",
    "tum",
    "seven_scenes",
    "colmap",
    "subfolders",
    "kitti_completion",
    "scenes",
    "nyu",
    "folder",
)
