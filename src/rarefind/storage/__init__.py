"""Atomic writes, validated caches and serialisation without pickle."""
