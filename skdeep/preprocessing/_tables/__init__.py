"""Read a table, whatever holds it, as numeric and categorical columns."""
