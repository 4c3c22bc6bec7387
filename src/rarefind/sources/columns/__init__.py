"""Schema inference and parsing: roles, numbers, dates and missing values."""
