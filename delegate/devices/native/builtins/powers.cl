// Powers. Adding 1.5 * 2^23 to a float, or 1.5 * 2^52 to a double, rounds it to a whole number in the last bits.

//: expm1
LONG_BUILTIN float$n expm1(float$n x) {
  x = x < -18.0f ? -18.0f : x;
  x = x > 89.0f ? 89.0f : x;
  float$n shifted = x * 1.442695f + 0x1.8p23f, octaves = shifted - 0x1.8p23f;
  // x = octaves * ln 2 + head + tail. The head is exact, and stays apart until the 1 has been taken away.
  float$n head = octaves * -0.69314575f + x, tail = octaves * -1.4286068e-6f, rest = head + tail;
  float$n square = rest * rest;
  float$n series = rest * 0.00019762486f + 0.0013932327f;
  series = series * square + (rest * 0.008333545f + 0.041666493f);
  series = series * square + (rest * 0.16666666f + 0.5f);
  // 2^128 is no float, so its last doubling comes at the end.
  float$n scale = as_float$n(min((as_uint$n(shifted) << 23) + as_uint(1.0f), as_uint(0x1p127f)));
  float$n result = scale * (series * square + tail) + (scale * head + (scale - 1.0f));
  return copysign(octaves > 127.0f ? result + result : result, x);
}

//: binary_logarithm_near_one
// log2(1 + fraction), as an odd series in fraction / (2 + fraction), to 37 bits.
SHORT_BUILTIN double$n binary_logarithm_near_one(double$n fraction) {
  double$n ratio = fraction / (fraction + 2.0), square = ratio * ratio, fourth = square * square;
  double$n series = fourth * 0.34074033545676724 + (square * 0.4116721152814252 + 0.5770835961041704);
  return ratio * (series * fourth + (square * 0.9617966732759722 + 2.885390081790147));
}

//: power_of_two
// 2^x to 29 bits, for results that will become floats.
SHORT_BUILTIN double$n power_of_two(double$n x) {
  x = x < -200.0 ? -200.0 : x;
  x = x > 200.0 ? 200.0 : x;
  const double shift = 0x1.8p52 + 1023;  // With the exponent's bias.
  double$n shifted = x + shift, rest = x - (shifted - shift), square = rest * rest;
  double$n series = square * 0.00015353362500305256 + (rest * 0.001339887446328099 + 0.009618437355569933);
  series = series * square + (rest * 0.05550332470956657 + 0.24022647913645637);
  series = series * square + (rest * 0.6931472028551943 + 1.0);
  return series * as_double$n(as_ulong$n(shifted) << 52);
}

//: pow
// The logarithm's error grows with the result's exponent, so it needs doubles. They also leave one rounding in all:
// overflow and subnormals need no care, and a power that a float can hold comes out exact.
LONG_BUILTIN float$n pow(float$n x, float$n y) {
  float$n octaves, fraction = split_octaves(fabs(x), &octaves);
  // Anything to the power 0, and 1 to any power, is 1. So neither factor may be infinite or NaN when the other is 0.
  double$n logarithm = convert_double$n(y == 0.0f ? 0.0f : octaves) + binary_logarithm_near_one(convert_double$n(fraction));
  float$n size = convert_float$n(power_of_two(logarithm * convert_double$n(fabs(x) == 1.0f ? 0.0f : y)));
  float$n of_whole_power = trunc(y * 0.5f) == y * 0.5f ? size : copysign(size, x);
  return trunc(y) == y ? of_whole_power : x < 0.0f && x > -INFINITY ? NAN : size;
}

