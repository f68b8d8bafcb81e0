"""Times as whole nanoseconds. A float holds today's date to only a quarter of a microsecond."""

import re
from decimal import Context, Decimal

from depthloom.errors import InputError

POWERS = {"s": 9, "ms": 6, "us": 3, "ns": 0}  # of ten, from each unit to nanoseconds

_DECIMAL = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_YEAR_2000, _YEAR_2255 = 946_684_800 * 10**9, 9 * 10**18
_EXACT = Context(prec=40)


def parse_stamp(text: str, unit: str | None = None) -> int:
    """Nanoseconds. With no `unit`, `text` is seconds or, if too large for that, a date in ms, µs or ns since 1970."""
    if not _DECIMAL.fullmatch(text.strip()):
        raise InputError(f"{text[:40]!r} is not a time; give it in seconds, as in 1305031102.175304.")
    value = Decimal(text.replace(",", "."))
    for name in [unit] if unit else POWERS:
        stamp = round(value.scaleb(POWERS[name], _EXACT))
        if abs(stamp) < _YEAR_2255 and (unit or name == "s" or stamp >= _YEAR_2000):
            return stamp
    raise InputError(f"the time {text[:40]} is neither seconds nor a date in ms, µs or ns since 1970; give seconds.")
