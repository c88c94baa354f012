// exp(x) for x up to 0, in fewer steps than `exponential`. Its error is relative to the greatest weight, which is 1.
static inline float$n softmax_weight$lanes(float$n x) {
  // Less a half, so that rounding gives the power of two below. At -127 its bits are those of zero.
  float$n logarithm = x * 1.44269504f - 0.5f;
  logarithm = logarithm < -127.0f ? (float$n)(-127.0f) : logarithm;
  float$n shifted = logarithm + 12583039.0f;
  float$n rest = logarithm - (shifted - 12583039.0f);
  // A minimax polynomial for 2 ^ (rest + 0.5).
  float$n series = (rest * 0.0018775767f + 0.013683282f) * rest + 0.07849894f;
  series = ((series * rest + 0.33972406f) * rest + 0.98025787f) * rest + 1.4142137f;
  return series * as_float$n(as_uint$n(shifted) << 23);
}
