// Functions whose results are exact, or rounded once.

//: (?P<name>min|max)
// The casts spread a scalar over a vector's lanes.
#define $name(x, y) __builtin_elementwise_$name((__typeof__((x) + (y)))(x), (__typeof__((x) + (y)))(y))

//: f(?P<name>min|max)
#define f$name(x, y) __builtin_elementwise_${name}num((x), (__typeof__((x) + (y)))(y))

//: (?P<name>floor|ceil|trunc|sqrt|copysign)
#define $name __builtin_elementwise_$name

//: fabs
#define fabs __builtin_elementwise_abs

//: rint
#define rint __builtin_elementwise_roundeven

//: any
// Only sign bits count. A scalar has no suffix, which leaves the condition 0.
#if $n + 0
SHORT_BUILTIN int any(int$n x) { return __builtin_reduce_or(x) < 0; }
#else
SHORT_BUILTIN int any(int x) { return x < 0; }
#endif

//: all
SHORT_BUILTIN int all(int$n x) { return !any(~x); }

//: fma
SHORT_BUILTIN float$n fma(float$n x, float$n y, float$n z) {
#ifdef HAS_FMA
  return __builtin_elementwise_fma(x, y, z);
#else
  // The product is exact in a double. The sum would be rounded twice, so an inexact one is first moved to whichever of
  // its two neighbours has an odd last bit. That is never a tie between two floats.
  double$n product = convert_double$n(x) * convert_double$n(y), addend = convert_double$n(z);
  double$n sum = product + addend, added = sum - product;
  double$n error = (product - (sum - added)) + (addend - added);
  long$n bits = as_long$n(sum), toward_zero = bits + ((bits ^ as_long$n(error)) >> 63);
  return convert_float$n(as_double$n(fabs(error) > 0.0 ? toward_zero | 1 : bits));
#endif
}

//: long_remainder
// Long division, 27 bits at a time, with which every product and difference is exact in a double. An infinite operand
// or a divisor of 0 makes the rest NaN, which ends the loop.
LONG_BUILTIN float$n long_remainder(float$n rest, float$n divisor) {
  const long exponent_bits = 0x7ffL << 52;
  double$n least = convert_double$n(divisor == 0.0f ? NAN : divisor);
  do {
    double$n dividend = convert_double$n(rest);
    long$n exponent = as_long$n(dividend * 0x1p-27) & exponent_bits;
    double$n scaled = as_double$n(exponent | (as_long$n(least) & ~exponent_bits));
    scaled = scaled > least ? scaled : least;
    rest = convert_float$n(dividend - floor(dividend / scaled) * scaled);
  } while (any(rest >= divisor ? -1 : 0));
  return rest;
}

//: fmod
LONG_BUILTIN float$n fmod(float$n x, float$n y) {
  // A small quotient is at most one too great after its rounding, and the fused product leaves an exact rest.
  float$n quotient = fabs(x) / fabs(y), rest = fma(-floor(quotient), fabs(y), fabs(x));
  rest = rest < 0.0f ? rest + fabs(y) : rest;
  if (__builtin_expect(any(quotient > 0x1p23f ? -1 : 0), 0)) rest = long_remainder(fabs(x), fabs(y));
  return fabs(x) < fabs(y) ? x : copysign(rest, x);
}

