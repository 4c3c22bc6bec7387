"""The backend for a stream: its reader, its question queue and the runner between them."""
