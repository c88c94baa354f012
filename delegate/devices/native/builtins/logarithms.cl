// Logarithms. Polynomials here and in the other files are minimax fits for the relative error of the result.

//: octaves_of
// The power of two that brings a positive normal float into [sqrt(1/2), sqrt(2)).
SHORT_BUILTIN int$n octaves_of(float$n x) { return as_int$n(as_uint$n(x) - as_uint(0.70710677f)) >> 23; }

//: without_octaves
SHORT_BUILTIN float$n without_octaves(float$n x, int$n octaves) {
  return as_float$n(as_uint$n(x) - (as_uint$n(octaves) << 23));
}

//: split_octaves
// Writes x as 2^octaves * (1 + fraction), and returns the fraction, which is always finite. For zero, infinity,
// negative numbers and NaN, `octaves` is what their logarithm should be.
SHORT_BUILTIN float$n split_octaves(float$n x, float$n *octaves) {
  *octaves = 0.0f;
  // With one added to its exponent, any float but a positive normal one has an exponent below 2, or a sign bit.
  if (__builtin_expect(any(as_int$n(as_uint$n(x) + (1 << 23)) < 2 << 23 ? -1 : 0), 0)) {
    *octaves = x < 0x1p-126f ? (x > 0.0f ? -23.0f : x == 0.0f ? -INFINITY : NAN) : x < INFINITY ? 0.0f : x;
    x = x < 0x1p-126f ? x * 0x1p23f : x;
  }
  int$n whole = octaves_of(x);
  *octaves += convert_float$n(whole);
  return without_octaves(x, whole) - 1.0f;
}

//: precise_log2
// The binary logarithm of 2^octaves * (1 + fraction), to 37 bits, as an odd series in fraction / (2 + fraction).
SHORT_BUILTIN double$n precise_log2(double$n octaves, double$n fraction) {
  double$n ratio = fraction / (fraction + 2.0), square = ratio * ratio, fourth = square * square;
  double$n series = fourth * 0.34074033545676724 + (square * 0.4116721152814252 + 0.5770835961041704);
  return ratio * (series * fourth + (square * 0.9617966732759722 + 2.885390081790147)) + octaves;
}

//: log
LONG_BUILTIN float$n log(float$n x) {
  float$n octaves, fraction = split_octaves(x, &octaves), square = fraction * fraction;
  float$n series = square * -0.0762317f + (fraction * 0.12914729f - 0.132475f);
  series = series * square + (fraction * 0.14180596f - 0.1660843f);
  series = series * square + (fraction * 0.20002013f - 0.2500161f);
  series = series * square + (fraction * 0.33333325f - 0.49999988f);
  // ln 2 is in two parts, of which the first has an exact product.
  return octaves * 0.69314575f + (fraction + (series * square + octaves * 1.4286068e-6f));
}

//: log1p
LONG_BUILTIN float$n log1p(float$n x) {
  // 1 + x has lost x's last bits, so it only picks the octaves, and the two terms are scaled apart.
  int$n octaves = octaves_of(x + 1.0f);
  double$n scaled_one = convert_double$n(without_octaves((float$n)(1.0f), min(octaves, 64)));
  double$n fraction = convert_double$n(without_octaves(x, octaves)) + (scaled_one - 1.0);
  float$n result = convert_float$n(precise_log2(convert_double$n(octaves), fraction) * 0.6931471805599453);
  return x <= -1.0f ? (x == -1.0f ? -INFINITY : NAN) : x < INFINITY ? copysign(result, x) : x;
}

