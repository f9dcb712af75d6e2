"""Random functions of time, space or any other input."""
