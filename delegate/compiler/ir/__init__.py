"""The compiler's IR (intermediate representation): steps that store expressions over strided views of buffers."""
