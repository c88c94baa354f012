// x / y rounded to nearest, where the device's own may be a few places out. The remainder of the significands is small,
// so 32 bits hold it exactly although its terms wrap round. That needs no fma, which some GPUs only emulate.
static inline float$n rounded_quotient$lanes(float$n x, float$n y) {
  int$n top = (as_int$n(x) & 0x7fffff) | 0x800000, bottom = (as_int$n(y) & 0x7fffff) | 0x800000;
  int$n top_exponent = as_int$n(x) >> 23 & 255, bottom_exponent = as_int$n(y) >> 23 & 255;
  int$n exponent = top_exponent - bottom_exponent + (top < bottom ? (int$n)(126) : (int$n)(127));
  top = top < bottom ? top + top : top;
  float$n inverse = 1.0f / convert_float$n(bottom);
  int$n digits = convert_int$n(convert_float$n(top) * inverse * 0x1p23f);
  int$n rest = as_int$n((as_uint$n(top) << 23) - as_uint$n(digits) * as_uint$n(bottom));
  // This many places bring the rest to about the range from 0 to the divisor. No quotient lies midway between two floats.
  int$n places = convert_int$n(convert_float$n(rest) * inverse + 64.0f) - 64;
  digits += 2 * (rest - places * bottom) > bottom ? places + 1 : places;
  uint$n bits = ((as_uint$n(x) ^ as_uint$n(y)) & 0x80000000u) | ((as_uint$n(exponent - 1) << 23) + as_uint$n(digits));
  // Zeros, subnormals, infinities and NaN are left to the device.
  uint$n widest = max(max(as_uint$n(top_exponent - 1), as_uint$n(bottom_exponent - 1)), as_uint$n(exponent - 1));
  return widest < 254u ? as_float$n(bits) : x / y;
}

