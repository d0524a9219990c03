"""NumPyro models and priors: what is believed."""
