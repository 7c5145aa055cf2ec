"""Reading any source as `Rows`. A `Selector` gives its columns or arrays their roles."""
