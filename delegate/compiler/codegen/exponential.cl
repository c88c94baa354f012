// A driver's exp is a call, which spills every register. Subnormal results become zero, as they do in LiteRT.
static inline float$n exponential$lanes(float$n x) {
  x = x < -88.0f ? (float$n)(-88.0f) : x;
  x = x > 89.0f ? (float$n)(89.0f) : x;
  // The power of two is rounded down, so that it is a normal float exactly where the result is one. A little short of
  // a half keeps it 0 around x = 0. Adding 1.5 * 2^23 rounds to a whole number, and 127 more leaves an exponent's bits.
  float$n shifted = (x * 1.44269504f - 0.499995f) + 12583039.0f;
  float$n power = shifted - 12583039.0f;
  float$n rest = power * -0.69314718f + x;
  // A minimax polynomial on [0, ln 2].
  float$n series = (rest * 0.0019125185f + 0.007868374f) * rest + 0.041855015f;
  series = ((series * rest + 0.1666319f) * rest + 0.50000226f) * rest + 1.0f;
  series = series * rest + 1.0f;
  return series * as_float$n(as_uint$n(shifted) << 23);
}
