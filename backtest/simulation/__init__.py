"""Monte Carlo studies: the paper's section 8, a daily market, and users' own designs."""
