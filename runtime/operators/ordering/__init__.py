"""Operators that sort, select by rank, or search."""
