static inline float$n power_of_two$lanes(float$n x) {
  // Adding 1.5 * 2^23 rounds to a whole number, and 127 more leaves an exponent's bits: at the ends, of 0 and infinity.
  x = x < -127.0f ? (float$n)(-127.0f) : x;
  x = x > 128.0f ? (float$n)(128.0f) : x;
  float$n shifted = x + 12583039.0f;
  float$n rest = x - (shifted - 12583039.0f);
  // A minimax polynomial on [-0.5, 0.5].
  float$n series = (rest * 0.0013264727f + 0.009671513f) * rest + 0.055507336f;
  series = ((series * rest + 0.24022242f) * rest + 0.693147f) * rest + 1.0f;
  return series * as_float$n(as_uint$n(shifted) << 23);
}
