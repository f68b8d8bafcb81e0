"""Uses a camera's earlier frames to improve each new one, for `Stream` and --history. Start at `history.py`."""
