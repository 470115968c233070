"""Runs a function on each window of the imagery, on threads or Dask, with checkpoints."""
