"""NumPyro models and priors: what is believed."""

import warnings

# NumPyro imports this, and in a notebook without widgets it warns of a bar that we never show.
with warnings.catch_warnings(action="ignore"):
    import tqdm.auto  # noqa: F401
