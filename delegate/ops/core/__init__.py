"""What ops are built from: base classes, primitives for NumPy and the device, and stored formats. No op is here."""
