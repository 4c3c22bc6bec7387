"""Components of the published methods and of user-defined ones."""
