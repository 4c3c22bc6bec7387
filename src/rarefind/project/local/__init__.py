"""The backend for a pool that one machine reads."""
