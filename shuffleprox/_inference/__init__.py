"""Standard errors for quantile regression."""
