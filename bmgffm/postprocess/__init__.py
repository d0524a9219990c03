"""Diagnostics, alignment, spectra and prediction: what the draws mean."""
