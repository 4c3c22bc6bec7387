"""The weakly supervised joint topic model."""
