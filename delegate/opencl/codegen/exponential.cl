// A driver's exp is a call, which spills every register. Results below 2e-38 become zero.
static inline float$n exponential$lanes(float$n x) {
  x = x < -87.5f ? (float$n)(-87.5f) : x;
  x = x > 89.0f ? (float$n)(89.0f) : x;
  // Adding 1.5 * 2^23 rounds to a whole power of two, and 126 more leaves the bits of half of it.
  float$n shifted = x * 1.44269504f + 12583038.0f;
  float$n power = shifted - 12583038.0f;
  float$n rest = power * -0.69314718f + x;
  // Terms go in pairs, which need not wait for one another.
  float$n square = rest * rest;
  float$n twice = square * 0.0027884324f + (rest * 0.016734868f + 0.08333268f);
  twice = twice * square + (rest * 0.33333072f + 1.0f);
  twice = twice * square + (rest * 2.0f + 2.0f);
  return twice * as_float$n(as_uint$n(shifted) << 23);
}
