"""Reading recorded frames. A format module lists them as a `Capture`, and `prepare` converts each for a job."""
