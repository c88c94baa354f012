// Sines, cosines and angles. An angle is reduced to whole quarter turns and a rest of at most about pi/4. Adding
// 1.5 * 2^23 to the quarter turns rounds them, and leaves the quadrant in the last two bits.

//: reduce_huge_angle
// 2/pi in pieces of 24 bits, whose products with a float are exact in a double. Whole turns are dropped from each
// product before it is added, so the sum keeps its precision however much cancels.
static __attribute__((overloadable, noinline)) float$n reduce_huge_angle(float$n x, float$n *shifted) {
  const double pieces[] = {0xa2f983p-24,  0x6e4e44p-48,  0x1529fcp-72,  0x2757d1p-96,
                           0xf534ddp-120, 0xc0db62p-144, 0x95993cp-168, 0x439041p-192};
  double$n angle = convert_double$n(x), quarters = 0.0, rest = 0.0;
  #pragma nounroll
  for (int piece = 0; piece < 8; piece++) {
    double$n product = angle * pieces[piece];
    rest += product - 4.0 * rint(product * 0.25);
    quarters += rint(rest);
    rest -= rint(rest);
  }
  *shifted = convert_float$n(quarters) + 0x1.8p23f;
  return convert_float$n(rest * 1.5707963267948966);
}

//: reduce_angle
// For angles up to 2^17. pi/2 is in parts, and taking away the first one's multiple is exact.
SHORT_BUILTIN float$n reduce_angle(float$n x, float$n *shifted) {
  *shifted = x * 0.63661975f + 0x1.8p23f;
  float$n quarters = *shifted - 0x1.8p23f;
#ifdef HAS_FMA
  float$n rest = fma(quarters, (float$n)(-1.5707964f), x);
  rest = fma(quarters, (float$n)(4.371139e-8f), rest);
  return fma(quarters, (float$n)(1.7151245e-15f), rest);
#else
  double$n wide = convert_double$n(quarters);
  return convert_float$n(convert_double$n(x) - wide * 0x1.921fb544p0 - wide * 6.077100506506192e-11);
#endif
}

//: turned_sine
// The sine of x, which is not negative, plus some quarter turns.
SHORT_BUILTIN float$n turned_sine(float$n x, uint quarters) {
  float$n shifted, rest = reduce_angle(x, &shifted);
  if (__builtin_expect(any(x > 0x1p17f ? -1 : 0), 0)) {
    // The other lanes keep their own reduction, so that no result depends on its neighbours.
    float$n huge_shifted, huge_rest = reduce_huge_angle(x, &huge_shifted);
    rest = x > 0x1p17f ? huge_rest : rest;
    shifted = x > 0x1p17f ? huge_shifted : shifted;
  }
  uint$n quadrant = as_uint$n(shifted) + quarters;
  float$n square = rest * rest;
  float$n sine = ((square * -0.0001950554f + 0.008332095f) * square - 0.16666654f) * (square * rest) + rest;
  float$n cosine = (((square * 2.441208e-5f - 0.001388713f) * square + 0.04166664f) * square - 0.5f) * square + 1.0f;
  return as_float$n(as_uint$n(as_int$n(quadrant << 31) < 0 ? cosine : sine) ^ (quadrant << 30 & 0x80000000));
}

//: sin
LONG_BUILTIN float$n sin(float$n x) {
  return as_float$n(as_uint$n(turned_sine(fabs(x), 0)) ^ (as_uint$n(x) & 0x80000000));
}

//: cos
LONG_BUILTIN float$n cos(float$n x) { return turned_sine(fabs(x), 1); }

//: atan2
LONG_BUILTIN float$n atan2(float$n y, float$n x) {
  // The angle is measured from the nearest axis, so its tangent is at most 1. 0/0 counts as 0, inf/inf as 1.
  float$n across = fabs(x), up = fabs(y);
  float$n tangent = (up > across ? across : up) / (up > across ? up : across);
  tangent = up == across ? (up == 0.0f ? 0.0f : 1.0f) : tangent;
  float$n quarters = up > across ? 1.0f : as_int$n(x) < 0 ? 2.0f : 0.0f;
  tangent = copysign(tangent, up > across ? -x : x);
  float$n square = tangent * tangent;
  float$n series = square * -0.0017845817f + 0.010876211f;
  series = (series * square - 0.031110168f) * square + 0.05789356f;
  series = (series * square - 0.083999395f) * square + 0.10951064f;
  series = (series * square - 0.14264043f) * square + 0.19998531f;
  series = series * square - 0.333333f;
  // pi/2 is in two parts.
  float$n small_terms = series * (square * tangent) + quarters * -4.371139e-8f;
  return copysign(quarters * 1.5707964f + (tangent + small_terms), y);
}

