"""Audits: stratified random samples of a frozen ranking, and the counts that they give."""
