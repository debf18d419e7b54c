"""Contrast between text and its ground, as WCAG 2 defines it."""

import numpy as np

LEGIBLE = 7  # WCAG's stricter level, since these numbers are small


def contrast(ink, ground):
    """From 1 to 21, for colours as (red, green, blue) from 0 to 1."""
    darker, lighter = sorted([_luminance(ink), _luminance(ground)])
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(colour):
    channels = np.asarray(colour, float)
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]
