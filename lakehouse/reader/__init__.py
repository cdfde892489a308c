"""Reading a lake with no engine, through DuckDB."""
