"""The learning rules, as plain Python that calls the operations of a back end."""
