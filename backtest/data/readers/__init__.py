"""One reader per source. Each ends in `Rows`, which `backtest.data.assemble` validates."""
