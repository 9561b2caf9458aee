"""How NumPy, pickle and the Array API standard see a tensor."""
