"""Training under `--memory-limit`: the files are read in passes, and never held whole."""
