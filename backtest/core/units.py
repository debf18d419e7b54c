"""Units that several layers share."""

BASIS_POINT = 1e-4
