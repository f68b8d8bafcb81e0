"""Apple's LZFSE, within a bound. The library takes none, and grows its buffer for as long as a stream gives more."""

import struct
from collections.abc import Iterator

from depthloom.errors import require

_END = b"bvx$"
_WINDOW = 2**18  # how far back a match can reach


def decompress(stream: bytes, limit: int) -> bytes:
    """A block at a time, since one can give no more than 27 MB whatever it declares. Damage is a ValueError."""
    library = require("lzfse", "sensors")
    content = bytearray()
    for count, (block, size) in enumerate(_blocks(stream)):
        if len(content) + size > limit or count > 16 + limit // 4096:
            raise ValueError(f"it unpacks to more than the {limit} bytes that are expected")
        known = content[-_WINDOW:]
        stored = b"bvx-" + struct.pack("<I", len(known)) + known if known else b""
        try:
            unpacked = library.decompress(stored + block + _END)[len(known) :]
        except (library.error, MemoryError):
            unpacked = b""
        if len(unpacked) != size:
            raise ValueError("an LZFSE block does not unpack to its stated size")
        content += unpacked
    return bytes(content)


def _blocks(stream: bytes) -> Iterator[tuple[bytes, int]]:
    """Each block, and the size that it says it unpacks to."""
    start = 0
    while (magic := stream[start : start + 4]) != _END:
        header = stream[start : start + 32].ljust(32, b"\0")
        size, literals, matches, header_size = struct.unpack_from("<IQQI", header, 4)
        lengths = {
            b"bvx-": 8 + size,
            b"bvxn": 12 + (literals & 0xFFFFFFFF),
            b"bvx2": max(header_size, 32) + (literals >> 20 & 0xFFFFF) + (matches >> 40 & 0xFFFFF),
        }
        if magic not in lengths or (end := start + lengths[magic]) > len(stream):
            raise ValueError("it is not a whole LZFSE stream")
        yield stream[start:end], size
        start = end
