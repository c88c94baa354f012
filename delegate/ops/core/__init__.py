"""What ops are built from: base classes, the primitives that both engines have, and stored formats. No op is here."""
