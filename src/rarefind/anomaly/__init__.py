"""Unsupervised anomaly detection. `protocol` defines a detector, and `suite` runs them."""
