"""What read_file says of an image or another file that is not text."""

import io
import zipfile
from typing import TYPE_CHECKING, cast

from mel_jupyter.engine.actions import Image, Outcome
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.tools.disk import size_in_words
from mel_jupyter.tools.places import Place

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_LONGEST_SIDE = 2000
_MOST_PIXELS = 80_000_000
_MOST_MEMBERS = 40
# Pillow hands some other formats, such as PostScript, to outside programs.
_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_KINDS = {
    b"PAR1": "a Parquet file",
    b"ARROW1": "an Arrow (Feather) file",
    b"SQLite format 3": "an SQLite database",
    b"\x89HDF": "an HDF5 or NetCDF file",
    b"\x93NUMPY": "a NumPy array",
    b"%PDF-": "a PDF document",
    b"\x1f\x8b": "a gzip file",
    b"\xd0\xcf\x11\xe0": "an old Office file",
    b"PK\x03\x04": "a zip archive or an Office file",
}


def is_picture_or_document(head: bytes) -> bool:
    """These can begin with a long stretch that looks like text."""
    return head.startswith((b"%PDF-", b"\x89PNG", b"\xff\xd8\xff"))


def describe_binary(place: Place, size: int, blobs: Blobs) -> Outcome:
    if picture := _picture(place, blobs):
        return picture
    with place.path.open("rb") as file:
        head = file.read(32)
    kind = next((kind for start, kind in _KINDS.items() if head.startswith(start)), "a binary file")
    lines = [f"{place.shown} is {kind} of {size_in_words(size)}. Open it with run_python."]
    try:
        with zipfile.ZipFile(place.path) as archive:
            members = archive.infolist()
        lines.append(f"It holds {len(members):,} files:")
        lines += [f"{member.filename} ({size_in_words(member.file_size)})" for member in members[:_MOST_MEMBERS]]
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        lines.append(f"It begins {head!r}.")
    return Outcome(output="\n".join(lines), summary=f"binary, {size_in_words(size)}")


def _picture(place: Place, blobs: Blobs) -> Outcome | None:
    from PIL import Image as Pillow
    from PIL import ImageOps

    buffer = io.BytesIO()
    try:
        with Pillow.open(place.path, formats=_IMAGE_FORMATS) as image:
            summary = f"{image.format} image, {image.width} × {image.height}"
            if image.width * image.height > _MOST_PIXELS:
                return Outcome(output=f"{place.shown}: {summary}, too large to show.", summary=summary)
            kind = "jpeg" if image.format in ("JPEG", "MPO") else "png"
            image.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))
            upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith(("I", "F")):
            upright = _in_eight_bits(upright.convert("F"))
        upright = upright.convert("RGBA" if kind == "png" and upright.has_transparency_data else "RGB")
        upright.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        upright.save(buffer, kind)
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError):
        return None
    shown = Image(blob=blobs.put(buffer.getvalue(), f".{kind}"), media_type=f"image/{kind}", alt=place.shown)
    return Outcome(output=f"{place.shown}: {summary}.", images=(shown,), summary=summary)


def _in_eight_bits(image: "Picture") -> "Picture":
    """Pillow would clip a 16-bit scan to plain white."""
    low, high = cast(tuple[float, float], image.getextrema())
    scale = 255 / ((high - low) or 1)
    return image.point(lambda value: (value - low) * scale)
