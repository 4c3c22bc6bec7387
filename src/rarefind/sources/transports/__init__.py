"""Transports, which deliver a stream's lines or files with a checkpoint. Kinds parse them."""

from collections.abc import Callable

StatusCallback = Callable[[str], None]
"""Reports a one-line status message to the user."""
