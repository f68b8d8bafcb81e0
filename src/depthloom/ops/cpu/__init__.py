"""Numba twins of the operations. `dispatch.py` imports them on first use, as importing Numba takes a while."""
