"""Units that several layers share."""

BASIS_POINT = 1e-4
PERCENT_IN_ONE = 100
