"""A simulated labeller and its metrics, for `simulate` and `demo`."""
