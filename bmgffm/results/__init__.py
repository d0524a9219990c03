"""The objects that the fitting calls return."""
