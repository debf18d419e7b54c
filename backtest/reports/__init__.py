"""Comparisons, tables and figures. They read a saved run, and refit nothing.

The words that this package uses:

- entrant: a strategy of one run, or a factor that serves as the baseline.
- lineup: the entrants of one or more runs, with their returns lined up on common dates.
- terms: the settings of a run, in words. Peers are entrants on the same terms, and only peers are ranked together.
- basis: "gross" or "net", the returns before or after costs.
- period: a set of the lineup's dates. A stretch is an unbroken part of one.
- comparison: the table that `compare` returns. Its rows are `Measures`, which tables call records.
- top: a size, the number of assets held, or None for all that are eligible.
- subplot: the numbers on one pair of axes, whether it is drawn for print or on the page.
"""

FORMATS = ("pdf", "svg", "png")  # of figures
