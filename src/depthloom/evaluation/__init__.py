"""Score models and classical methods under named protocols, and show the result."""

SMALLEST_TRUTH = 1e-4  # only ground truth above this is scored, as in the published depth completion benchmarks
BLUNDER = 0.1  # a depth that is off by more than this share is a blunder
