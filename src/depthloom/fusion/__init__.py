"""Fuse frames with poses into one coloured mesh: sample a few to plan the volume, then integrate all into a TSDF."""
