"""Template rendering. Every interpolated value is HTML-escaped."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

STATIC_DIRECTORY = Path(__file__).parent / "static"

_template_environment = Environment(
    loader=FileSystemLoader([STATIC_DIRECTORY.with_name("templates"), STATIC_DIRECTORY]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template_name: str, **values: object) -> str:
    return _template_environment.get_template(template_name).render(values)


def detect_media_type(image_bytes: bytes) -> str:
    return Image.MIME[str(Image.open(BytesIO(image_bytes)).format)]


def encode_data_url(image_bytes: bytes) -> str:
    """Return `image_bytes` as a base64 data URL, for a self-contained page."""
    return f"data:{detect_media_type(image_bytes)};base64,{b64encode(image_bytes).decode()}"


def format_integer(number: float) -> str:
    return f"{round(number):,}"


def format_percent(fraction: float) -> str:
    """Format `fraction` in [0, 1] as a percentage, with two significant figures up to 99%.

    >>> [format_percent(fraction) for fraction in (0.5, 0.0149, 0.00002, 0.9981)]
    ['50%', '1.5%', '0.002%', '99.8%']
    """
    if 0.99 < fraction < 1:
        return f"{min(100 * fraction, 99.9):.1f}%"
    return f"{float(f'{100 * fraction:.2g}'):f}".rstrip("0").rstrip(".") + "%"


_template_environment.filters.update(whole=format_integer, percent=format_percent)
