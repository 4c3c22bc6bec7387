"""Migration of project files in earlier formats."""
