"""A colour for each class, legible on both light and dark pages."""

from colorsys import hls_to_rgb

# The first class discovered is usually the majority class, so its colour has low saturation.
_PALETTE = (
    "#8296b0", "#e8833a", "#1fa187", "#d9538c", "#7c66dc", "#d4af1f",
    "#2f9be0", "#dc4b45", "#74b335", "#a9714b", "#c07ae0", "#35c2cf",
)  # fmt: skip
_GOLDEN_ANGLE_FRACTION = 0.381966


def get_class_colour(index: int) -> str:
    """Return the hex colour of the class at the zero-based `index` in discovery order.

    >>> len({get_class_colour(index) for index in range(80)})
    80
    """
    if index < len(_PALETTE):
        return _PALETTE[index]
    channels = hls_to_rgb(index * _GOLDEN_ANGLE_FRACTION % 1, (0.42, 0.54, 0.66)[index % 3], 0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
