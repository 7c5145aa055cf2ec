"""Image files to rows and pixels, from a folder by class or from a table's column of paths."""
