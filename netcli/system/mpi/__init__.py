"""Several processes that train one model together, over MPI."""
