"""What every function is made of: handles, operands, map nodes, assignment and the way out to NumPy."""
