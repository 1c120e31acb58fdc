"""Painting strokes in the page: the strokes and the checked points, their files, and the map."""
