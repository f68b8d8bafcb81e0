"""Fuse frames into one coloured mesh: track them if they lack poses, sample a few to plan a TSDF, and integrate all."""
