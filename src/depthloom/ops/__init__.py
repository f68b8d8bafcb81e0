"""Each operation has a plain PyTorch definition here. Its "twins" in `cpu/` and `gpu/` are faster equivalents."""
