"""The columns of a scored run's returns."""

QLIKE = "qlike"
FROBENIUS = "frobenius"
STANDARDISED = "standardised"  # the portfolio's return over its predicted SD
STANDARDISED_EW = "standardised_ew"  # the same, for equal weights

LOSS_COLUMNS = (QLIKE, FROBENIUS)
SCORE_COLUMNS = (*LOSS_COLUMNS, STANDARDISED, STANDARDISED_EW)
