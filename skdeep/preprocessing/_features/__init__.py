"""Features that are derived from a column: cycles of a date, topics of a text, and target means."""
