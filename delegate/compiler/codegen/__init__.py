"""A small builder of OpenCL C: statements, indices, formulas and access to views."""
