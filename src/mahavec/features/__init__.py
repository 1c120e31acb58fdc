"""Pixels to sets of local descriptors."""
