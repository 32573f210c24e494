"""Reading a zip's member within a bound."""

import struct
import zipfile
import zlib

# All the ways in which `zipfile` reports a damaged archive.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, ValueError, OverflowError)


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most: int) -> bytes:
    """At most `most` bytes, whatever size the archive declares."""
    # The other methods unpack a whole block at once, however large it grows.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise NotImplementedError("it uses another compression than deflate")
    if member.flag_bits & 1:
        raise NotImplementedError("it is encrypted")
    with archive.open(member) as file:
        return file.read(most)
