"""Training on several workers, whatever connects them. `hornbeam.dask` supplies the connections."""
