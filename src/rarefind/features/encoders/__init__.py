"""One encoder per column role. Each is a dataclass that converts values to floats."""
