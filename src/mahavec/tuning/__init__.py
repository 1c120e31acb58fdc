"""Tuning DINOv2 on a training's images, by low-rank adapters."""
