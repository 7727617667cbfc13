"""Read a table, whatever holds it, as columns of numbers and columns of labels."""
