"""One reader per source. Each ends in `Rows`, which `backtest.data.importing.assemble` validates."""
