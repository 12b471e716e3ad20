"""A CRC-32 of a whole HDF5 file, kept in a line after its end, where HDF5's readers do not look.

HDF5's own checksums leave out text and most of the file's structure, and damage there can crash or hang the
library. This one is checked before HDF5 sees a byte. A program that edits the file drops the line.
"""

import os
import zlib
from typing import BinaryIO

MARK = b"\nmetrowalk crc32 "
LINE_BYTES = len(MARK) + 9
BLOCK_BYTES = 2**20
SIGNATURE = b"\x89HDF\r\n\x1a\n"
# Where each version of HDF5's superblock gives the file's length, with the usual 8-byte addresses.
LENGTH_AT = {0: 40, 1: 44, 2: 28, 3: 28}


def write_with_checksum(file: BinaryIO, content: bytes | memoryview) -> None:
    file.write(content)
    file.write(_line(zlib.crc32(content)))


def verify_checksum(file: BinaryIO) -> None:
    """Raise ValueError unless the file matches its checksum, or never had one."""
    size = file.seek(0, os.SEEK_END) - LINE_BYTES
    file.seek(max(size, 0))
    line = file.read()
    # Damage to the line must not pass for its absence, so the file's other end is asked too.
    if line.startswith(MARK) or _length_in_superblock(file) == size:
        file.seek(0)
        crc = 0
        for first in range(0, size, BLOCK_BYTES):
            crc = zlib.crc32(file.read(min(BLOCK_BYTES, size - first)), crc)
        if line != _line(crc):
            raise ValueError("its checksum is wrong")
    file.seek(0)


def _line(crc: int) -> bytes:
    return b"%s%08x\n" % (MARK, crc)


def _length_in_superblock(file: BinaryIO) -> int | None:
    file.seek(0)
    head = file.read(64).ljust(64)
    at = LENGTH_AT.get(head[len(SIGNATURE)]) if head.startswith(SIGNATURE) else None
    return None if at is None else int.from_bytes(head[at : at + 8], "little")
