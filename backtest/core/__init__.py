"""What every layer shares: time, options, errors, digests and safe output. It imports nothing else of ours."""
