"""The training data: checks, storage, and blocks of rows here or on Dask workers."""
