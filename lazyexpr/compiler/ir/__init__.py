"""The kernel IR: hashable plain data between the planner and the code generator."""
