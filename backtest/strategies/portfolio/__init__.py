"""From a forecast to weights: objectives, limits and their solver."""
