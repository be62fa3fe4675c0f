"""Read an image file as plain RGB of a modest size, however it was saved."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.text_files import read_bytes

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 50_000_000
LONGEST_SIDE = 1000
FORMATS = ("PNG", "JPEG", "GIF", "TIFF", "WEBP", "BMP")  # not EPS, for which Pillow runs a program


def read_picture(path: Path) -> Image.Image:
    data, where = read_bytes(path, MAX_BYTES), Location(path=str(path))
    try:
        with warnings.catch_warnings(action="ignore"):  # of its size, or of tags that we do not use
            image = Image.open(BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        picture = _rgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError:
        message = f"this image has more than the limit of {MAX_PIXELS:,} pixels"
        raise WeatherproofError("file_too_large", message, where, "save it smaller") from None
    except UnidentifiedImageError:
        message = f"this is not an image in any of the formats {', '.join(FORMATS)}"
        raise WeatherproofError("image_invalid", message, where, "export it as PNG") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        message = f"this image is damaged: {error}"
        raise WeatherproofError("image_invalid", message, where, "save or copy it again") from None
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BOX)
    return picture


def as_png(picture: Image.Image) -> bytes:
    """The pixels alone, with none of the file's metadata."""
    file = BytesIO()
    Image.fromarray(np.asarray(picture)).save(file, "PNG")
    return file.getvalue()


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        values = (values - values.min()) * (255 / (np.ptp(values) or 1))
        image = Image.fromarray(values.round().astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BOX)
    # A figure made for a dark slide has no dark ink, and would vanish on white.
    pixels = np.asarray(image)
    ink = pixels[pixels[..., 3] > 127, :3]
    backing = "black" if ink.size and ink.max(axis=1).min() > 127 else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, backing), image).convert("RGB")
