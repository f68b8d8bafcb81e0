"""The history behind `Stream` and --history: each frame is helped by those before it. Start at `history.py`."""
