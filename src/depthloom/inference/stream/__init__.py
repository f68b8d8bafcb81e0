"""Frames in order, each helped by those before it."""

from depthloom.inference.stream.calls import Stream

__all__ = ["Stream"]
