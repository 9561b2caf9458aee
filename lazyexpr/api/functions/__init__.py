"""The array functions, by family. Each builds nodes and returns a handle."""
