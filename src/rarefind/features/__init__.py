"""Feature extraction: items to vectors or to bags of words."""
