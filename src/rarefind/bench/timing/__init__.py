"""The time and memory of every feature, through every interface that offers it."""
