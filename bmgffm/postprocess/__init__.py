"""Diagnostics, alignment, spectra and prediction: what the draws mean."""

from bmgffm.postprocess.alignment import align, signed_permutations, varimax
from bmgffm.postprocess.diagnostics import diagnose, problems
from bmgffm.postprocess.spectra import spectrum

__all__ = ["align", "diagnose", "problems", "signed_permutations", "spectrum", "varimax"]
