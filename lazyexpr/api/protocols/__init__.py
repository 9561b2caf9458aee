"""How Python, NumPy, pickle and the Array API standard see a tensor."""
