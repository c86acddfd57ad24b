"""What a flow leaves to its sources: the columns and rows that it does not need, and under an engine its work."""
