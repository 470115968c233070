"""Corrections that make two dates comparable: co-registration, radiometric normalisation and cloud detection."""
