"""gzip, zip and tar, unpacked in memory. A member's name is only ever text."""

import gzip
import io
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator

from ..domain.errors import BadInputError, LimitError
from ..domain.limits import Limits

Member = tuple[str, bytes]

# All the ways in which `zipfile` reports a damaged archive.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, ValueError, OverflowError)
_ARCHIVE_ENDING = re.compile(r"\.(zip|tar|tgz|tar\.gz)$", re.IGNORECASE)
# A tar.gz in a zip is three.
_MAX_DEPTH = 4
# Beside its files, an archive lists folders, and the members of the zips inside it.
_ENTRIES_PER_FILE = 10
_PIECE = 2**20


def is_container(data: bytes) -> bool:
    is_zip = data.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not is_torch_file(data)
    return (is_zip and not is_workbook(data)) or data.startswith(b"\x1f\x8b") or _is_tar(data)


def is_workbook(data: bytes) -> bool:
    is_zipped = data.startswith(b"PK") and (b"xl/workbook.xml" in data[-65536:] or b"opendocument" in data[:100])
    return is_zipped or data.startswith(b"\xd0\xcf\x11\xe0")


def is_torch_file(data: bytes) -> bool:
    name_length = int.from_bytes(data[26:28], "little")
    return data.startswith(b"PK\x03\x04") and data[30 : 30 + name_length].endswith(b"/data.pkl")


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, most: int) -> bytes:
    """Reads at most `most` bytes of a zip's member, whatever size the archive declares."""
    # The other methods unpack a whole block at once, however large it grows.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise NotImplementedError("it uses another compression than deflate")
    if member.flag_bits & 1:
        raise NotImplementedError("it is encrypted")
    with archive.open(member) as file:
        return file.read(most)


class Unpacker:
    """Unpacks the archives of one request, within its limits on files and bytes."""

    def __init__(self, limits: Limits, loose_files: int) -> None:
        self._limits = limits
        self._bytes_left = limits.unpacked_mb * 2**20
        self._files = loose_files
        self._is_alone = loose_files == 1

    def unpack(self, name: str, data: bytes, depth: int = 0) -> list[Member]:
        """The files inside, with their paths. A gzip of one file just loses its ending."""
        if not is_container(data):
            return [(name, data)]
        if depth == _MAX_DEPTH:
            raise LimitError(f"{name} is over the limit of {_MAX_DEPTH} archives inside each other; unpack it first.")
        try:
            if data.startswith(b"\x1f\x8b"):
                members = [(re.sub(r"\.gz$", "", name), self._gunzip(name, data))]
            else:
                members = self._placed(
                    name, list(self._untar(name, data) if _is_tar(data) else self._unzip(name, data))
                )
        except (*ZIP_ERRORS, tarfile.TarError, gzip.BadGzipFile, zlib.error, RecursionError) as error:
            cause = error if isinstance(error, NotImplementedError) else "it is damaged or cut short"
            raise BadInputError(f"{name} can't be unpacked, as {cause}; pack it again.") from None
        return [found for path, content in members for found in self.unpack(path, content, depth + 1)]

    def _placed(self, name: str, members: list[Member]) -> list[Member]:
        """Puts members in a folder named after the archive, unless it came alone and they have their own."""
        members = [(path.removeprefix("./"), data) for path, data in members if "__MACOSX/" not in path]
        if not members:
            raise BadInputError(f"{name} is an archive with no file in it; pack the output folder itself.")
        self._files -= 1
        has_folders = all("/" in path and not path.startswith(("checkpoint-", "runs/")) for path, _ in members)
        folder = "" if self._is_alone and has_folders else _ARCHIVE_ENDING.sub("", name) + "/"
        self._is_alone = False
        return [(folder + path, data) for path, data in members]

    def _gunzip(self, name: str, data: bytes) -> bytes:
        unpacked = io.BytesIO()
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            while piece := file.read(_PIECE):
                self._spend(name, len(piece))
                unpacked.write(piece)
        return unpacked.getvalue()

    def _unzip(self, name: str, data: bytes) -> Iterator[Member]:
        # Before `zipfile` builds an object for each of millions.
        self._check_count(name, data.count(b"PK\x01\x02") // _ENTRIES_PER_FILE)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith("/")]
            self._count(name, len(members))
            self._spend(name, sum(member.file_size for member in members))
            for member in members:
                yield member.filename, read_member(archive, member, member.file_size + 1)

    def _untar(self, name: str, data: bytes) -> Iterator[Member]:
        """Yields a tar's files. Their bytes have been counted already, as a request or as what a gzip gave."""
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:", errors="replace") as archive:
            for number, member in enumerate(archive):
                self._check_count(name, number // _ENTRIES_PER_FILE)
                if member.isreg() and not member.issparse():
                    self._count(name, 1)
                    content = data[member.offset_data : member.offset_data + member.size]
                    if len(content) != member.size:
                        raise EOFError
                    yield member.name, content

    def _count(self, name: str, files: int) -> None:
        self._files += files
        # The archive itself is about to go.
        self._check_count(name, self._files - 1)

    def _check_count(self, name: str, files: int) -> None:
        if files > self._limits.files:
            raise LimitError(
                f"{name} takes the upload over the limit of {self._limits.files:,} files (TRAINBOARD_MAX_FILES); "
                "send it in several parts."
            )

    def _spend(self, name: str, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise LimitError(
                f"{name} takes the upload over the limit of {self._limits.unpacked_mb} MB after unpacking "
                "(TRAINBOARD_MAX_UNPACKED_MB); pack it without the weights."
            )


def _is_tar(data: bytes) -> bool:
    return data[257:263] in (b"ustar\0", b"ustar ")
