"""From a user's table to the arrays that the factor model works on."""
