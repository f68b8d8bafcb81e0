"""Score models and classical methods under named protocols, and show the result."""

SMALLEST_TRUTH = 1e-4  # only ground truth above this is scored, as in the published depth completion benchmarks
