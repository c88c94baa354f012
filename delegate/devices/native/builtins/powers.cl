// Powers. They are computed in doubles and rounded once, so overflow and subnormals need no care, and a power that a
// float can hold comes out exact.

//: precise_exp2_less
// 2^x - subtrahend, to 30 bits, where the subtrahend is 0 or 1.
SHORT_BUILTIN double$n precise_exp2_less(double$n x, double subtrahend) {
  x = x < -200.0 ? -200.0 : x;
  x = x > 200.0 ? 200.0 : x;
  // Adding 1.5 * 2^52 rounds to a whole number, and 1023 more leaves an exponent's bits.
  const double shift = 0x1.8p52 + 1023;
  double$n shifted = x + shift, rest = x - (shifted - shift), square = rest * rest;
  double$n series = square * 1.5252719177066114e-05 + (rest * 0.0001546132989499734 + 0.0013333669453937898);
  series = series * square + (rest * 0.009618057037010066 + 0.05550410727594819);
  series = series * square + (rest * 0.2402265092005167 + 0.6931471805815695);
  double$n scale = as_double$n(as_ulong$n(shifted) << 52);
  return series * (rest * scale) + (scale - subtrahend);
}

//: expm1
LONG_BUILTIN float$n expm1(float$n x) {
  return copysign(convert_float$n(precise_exp2_less(convert_double$n(x) * 1.4426950408889634, 1.0)), x);
}

//: pow
LONG_BUILTIN float$n pow(float$n x, float$n y) {
  float$n octaves, fraction = split_octaves(fabs(x), &octaves);
  // Anything to the power 0, and 1 to any power, is 1. So neither factor may be infinite or NaN when the other is 0.
  double$n logarithm = precise_log2(convert_double$n(y == 0.0f ? 0.0f : octaves), convert_double$n(fraction));
  float$n size = convert_float$n(precise_exp2_less(logarithm * convert_double$n(fabs(x) == 1.0f ? 0.0f : y), 0.0));
  float$n of_whole_power = trunc(y * 0.5f) == y * 0.5f ? size : copysign(size, x);
  return trunc(y) == y ? of_whole_power : x < 0.0f && x > -INFINITY ? NAN : size;
}

