"""Estimators with observed or latent factors."""
