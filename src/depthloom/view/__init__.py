"""Frames and their results in Rerun: in its viewer, or in a file for it."""
