"""The project file, and the log of actions that it holds."""
