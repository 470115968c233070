"""Opening raster files, and reading them onto one grid."""
