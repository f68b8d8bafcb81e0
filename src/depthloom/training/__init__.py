"""Training: recipes, sample generators, losses and the training loop."""
