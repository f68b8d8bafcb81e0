"""The public calls."""

from depthloom.inference.completion import complete
from depthloom.inference.denoising import denoise
from depthloom.inference.upsampling import upsample

__all__ = ["complete", "denoise", "upsample"]
