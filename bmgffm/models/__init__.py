"""NumPyro models and priors: what is believed."""

import warnings

# NumPyro imports this, and in a notebook without widgets it warns of a bar that we never show.
with warnings.catch_warnings(action="ignore"):
    import tqdm.auto  # noqa: F401

from bmgffm.models.cusp import CuspPrior, cusp_blocks
from bmgffm.models.factor import FactorPrior, factor_model, factor_prior

__all__ = ["CuspPrior", "FactorPrior", "cusp_blocks", "factor_model", "factor_prior"]
