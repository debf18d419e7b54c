"""From the market to windows, forecasts and portfolios."""
