"""Private kinds of tensor, for work that is cheaper if it never reaches a kernel."""
