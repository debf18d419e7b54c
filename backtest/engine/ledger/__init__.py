"""What portfolios held, earned and paid."""
