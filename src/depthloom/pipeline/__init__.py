"""From a capture to output files: a predictor fills each frame, and a sink stores the results."""
