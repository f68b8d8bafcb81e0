"""Vectorised exp, log and others for `Lanes`, to about float32 precision. LLVM's would call libm per element."""

import math
from typing import Any

from llvmlite import ir

from depthloom.ops.cpu.lanes import LANES, Lanes, floor, intrinsic, where_above
from depthloom.ops.cpu.runtime import inlined

_INTS = ir.VectorType(ir.IntType(32), LANES)
LOG_2 = math.log(2)


@intrinsic
def _power_of_two(_: Any, whole: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], _INTS), _INTS([127] * LANES))
        return builder.bitcast(builder.shl(biased, _INTS([23] * LANES)), values[0].type)

    return whole(whole), generate


@intrinsic
def _exponent(_: Any, positive: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], _INTS), _INTS([23] * LANES))
        return builder.sitofp(builder.sub(biased, _INTS([127] * LANES)), values[0].type)

    return positive(positive), generate


@inlined
def larger(a: Lanes, b: Lanes) -> Lanes:
    return where_above(a, b, a, b)


@inlined
def smaller(a: Lanes, b: Lanes) -> Lanes:
    return where_above(b, a, a, b)


@inlined
def clamp(x: Lanes, low: float, high: float) -> Lanes:
    return smaller(larger(x, low), high)


@inlined
def absolute(x: Lanes) -> Lanes:
    return larger(x, 0 - x)


@inlined
def exp(x: Lanes) -> Lanes:
    """2ⁿ · eʳ with |r| ≤ ln(2)/2, by Taylor's series. `x` is limited to ±80."""
    x = clamp(x, -80, 80)
    whole = floor(x * (1 / LOG_2) + 0.5)
    r = x - whole * LOG_2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(whole)


@inlined
def log(x: Lanes) -> Lanes:
    """n · ln 2 + 2 artanh((m − 1) / (m + 1)) for x = 2ⁿ · m, with m within √2 of 1."""
    whole = _exponent(x * math.sqrt(2))
    mantissa = x * _power_of_two(0 - whole)
    t = (mantissa - 1) / (mantissa + 1)
    square = t * t
    return whole * LOG_2 + t * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inlined
def tanh(x: Lanes) -> Lanes:
    return 1 - 2 / (exp(2 * x) + 1)
