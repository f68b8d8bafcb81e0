"""Runs the shipped models on a CPU without PyTorch: their trunks on an inference engine, and the rest in Numba."""
