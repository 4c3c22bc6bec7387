"""The backend for a pool that Dask workers scan. Only candidate rows are cached locally."""
