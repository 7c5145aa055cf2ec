"""Files to rows: cells and arrays, each in its role, not yet encoded."""
