"""Cube denoisers, and the whitening and refinement that they share."""
