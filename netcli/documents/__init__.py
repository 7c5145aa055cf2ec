"""YAML documents with source positions, and the validated sections that they are read into."""
