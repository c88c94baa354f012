// Logarithms. Polynomials here and in the other files are minimax fits for the relative error of the result.

//: octaves_of
// The power of two that brings a positive normal float into [sqrt(1/2), sqrt(2)).
SHORT_BUILTIN int$n octaves_of(float$n x) { return as_int$n(as_uint$n(x) - as_uint(0.70710677f)) >> 23; }

//: without_octaves
SHORT_BUILTIN float$n without_octaves(float$n x, int$n octaves) {
  return as_float$n(as_uint$n(x) - (as_uint$n(octaves) << 23));
}

//: split_octaves
// Writes x as 2^octaves * (1 + fraction), and returns the fraction, which is always finite. For zero, infinity, negative
// numbers and NaN, `octaves` is what their logarithm should be.
SHORT_BUILTIN float$n split_octaves(float$n x, float$n *octaves) {
  float$n normal = x < 0x1p-126f ? x * 0x1p23f : x;
  int$n whole = octaves_of(normal);
  float$n rest = x < 0x1p-126f ? (x > 0.0f ? -23.0f : x == 0.0f ? -INFINITY : NAN) : x < INFINITY ? 0.0f : x;
  *octaves = convert_float$n(whole) + rest;
  return without_octaves(normal, whole) - 1.0f;
}

//: logarithm_of_parts
// The logarithm of 2^octaves * (1 + fraction). ln 2 is in two parts, of which the first has an exact product.
SHORT_BUILTIN float$n logarithm_of_parts(float$n octaves, float$n fraction) {
  float$n square = fraction * fraction;
  float$n series = square * -0.0762317f + (fraction * 0.12914729f - 0.132475f);
  series = series * square + (fraction * 0.14180596f - 0.1660843f);
  series = series * square + (fraction * 0.20002013f - 0.2500161f);
  series = series * square + (fraction * 0.33333325f - 0.49999988f);
  return octaves * 0.69314575f + (fraction + (series * square + octaves * 1.4286068e-6f));
}

//: log
LONG_BUILTIN float$n log(float$n x) {
  float$n octaves, fraction = split_octaves(x, &octaves);
  return logarithm_of_parts(octaves, fraction);
}

//: log1p
LONG_BUILTIN float$n log1p(float$n x) {
  // 1 + x has lost x's last bits, so it only picks the octaves, and the two terms are scaled apart.
  int$n octaves = octaves_of(x + 1.0f);
  float$n fraction = without_octaves(x, octaves) + (without_octaves((float$n)(1.0f), min(octaves, 64)) - 1.0f);
  float$n result = copysign(logarithm_of_parts(convert_float$n(octaves), fraction), x);
  return x <= -1.0f ? (x == -1.0f ? -INFINITY : NAN) : x < INFINITY ? result : x;
}

