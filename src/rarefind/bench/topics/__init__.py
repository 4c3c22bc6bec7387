"""The topic model's benchmark."""
