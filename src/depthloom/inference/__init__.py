"""Turns arrays into a `Result`. This file imports nothing heavy, so that --help can show the defaults quickly."""

from typing import Literal

ModelJob = Literal["complete", "denoise", "upsample"]
Precision = Literal["auto", "float32", "bfloat16", "int8"]

DEFAULT_MODELS = {"complete": "dcga-lite", "denoise": "atgv-lite", "upsample": "atgv-lite"}
DEFAULT_FILLER = "dcga-nano"  # the completion model that fills holes for `denoise`
MOST_STRENGTH = 10  # of `denoise`
