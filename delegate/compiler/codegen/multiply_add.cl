// Outside the blocks in which contraction is off, so that it is one instruction wherever there is one.
static inline float$n multiply_add$lanes(float$n x, float$n y, float$n addend) { return x * y + addend; }
