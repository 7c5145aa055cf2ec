"""Reading any source as `Rows`. A `Selector` says which of its columns or arrays have which role."""
