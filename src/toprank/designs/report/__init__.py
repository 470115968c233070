"""The report of `toprank designs analyze`, and its figures."""
