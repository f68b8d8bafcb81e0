"""A posed capture to one coloured mesh: a survey of a few frames, then each frame's depth into Open3D's TSDF."""
