"""The executor for a Dask cluster. Only `connection`, `entry_points` and `worker.channel` import Dask."""
