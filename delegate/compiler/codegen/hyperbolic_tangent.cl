// Near zero the quotient would cancel, so a polynomial takes over.
static inline float$n hyperbolic_tangent$lanes(float$n x) {
  float$n square = x * x;
  float$n series = square * 0.016486669f - 0.052701376f;
  series = series * square + 0.1332127f;
  series = series * square - 0.33332977f;
  float$n quotient = 1.0f - 2.0f / (exponential$lanes(x + x) + 1.0f);
  return square < 0.3f ? series * square * x + x : quotient;
}
