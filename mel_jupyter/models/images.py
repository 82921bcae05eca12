"""Scales an image to what every provider takes."""

import io

LONGEST_SIDE = 1568
LARGEST_BYTES = 1_000_000


def fit(data: bytes | None) -> tuple[bytes, str] | None:
    """The image and its media type, or None if it cannot be read."""
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(data or b""), formats=["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"]) as source:
            source.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            upright = ImageOps.exif_transpose(source).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    # Providers put transparency on black, which hides a plot's axes.
    image = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
    for format, options in (("PNG", {}), ("JPEG", {"quality": 85}), ("JPEG", {"quality": 40})):
        saved = io.BytesIO()
        image.save(saved, format, **options)
        if saved.tell() <= LARGEST_BYTES:
            break
    return saved.getvalue(), f"image/{format.lower()}"
