"""File readers and writers, with one module for each family of formats. Nothing here imports PyTorch."""
