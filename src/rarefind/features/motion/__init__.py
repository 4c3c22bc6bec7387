"""Motion features of video clips, as vectors or as bags of words."""
