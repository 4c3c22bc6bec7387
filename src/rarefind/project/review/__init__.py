"""Reviewing items and answers: views, search, the map, audits and stopping advice."""
