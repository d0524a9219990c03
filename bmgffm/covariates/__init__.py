"""From a table of covariates to the designs of a concurrent regression."""
