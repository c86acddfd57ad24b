"""A step's SQL as DuckDB has bound it: what it needs of its inputs, and the same in another database's SQL."""
