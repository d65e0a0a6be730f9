"""The executor for a Dask cluster. Only `connection` and `worker.line` import Dask."""
