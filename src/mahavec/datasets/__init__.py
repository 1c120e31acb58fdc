"""Folders, tables and annotations to labelled sets of images, with their groups."""
