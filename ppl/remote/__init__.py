"""Chains and whole fits on a Dask cluster or any executor, and how models travel there."""
