"""The layers that the networks in `models/` are built from."""
