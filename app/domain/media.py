"""The pictures and sounds that a page may show in place. None of them can hold a script, as SVG and HTML can."""

import re

_OPENINGS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM....\0\0\0\0",
    "audio/wav": rb"RIFF....WAVE",
    "audio/flac": rb"fLaC",
    "audio/ogg": rb"OggS\0",
    "audio/mpeg": rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/mp4": rb"....ftypM4A ",
}


def media_type_of(data: bytes) -> str | None:
    """Tells the type by the content alone, since a name or a sender can lie."""
    return next((kind for kind, opening in _OPENINGS.items() if re.match(opening, data[:16], re.DOTALL)), None)
