"""A monocular prior: fitted to the points, tried against the model on some that are held out, and blended in."""
