"""Score models and classical methods under named protocols, and show the result."""

SMALLEST_TRUTH = 1e-4  # only truth above this is scored, as in the papers
