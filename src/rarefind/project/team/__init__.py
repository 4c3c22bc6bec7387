"""Multiple annotators on one project, including a language model."""
