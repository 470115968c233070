"""Held-out evaluation: labels, cross-validation folds that keep groups whole, and confidence intervals."""
