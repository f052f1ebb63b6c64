"""CSV, Parquet and LIBSVM files as people save them, read for the command line: from bytes to typed columns."""
