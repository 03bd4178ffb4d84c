"""Anomaly detectors: each maps a scene to one score for each pixel."""
