"""Files to pixels: decoding, folders and label tables."""
