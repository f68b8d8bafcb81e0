"""The two calls, `complete` and `upsample`."""

from depthloom.inference.completion import complete
from depthloom.inference.upsampling import upsample

__all__ = ["complete", "upsample"]
