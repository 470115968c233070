"""Models that are trained on one scene and applied to another."""
