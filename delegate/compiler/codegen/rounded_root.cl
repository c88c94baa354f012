// sqrt(x) rounded to nearest, where the device's own may be a few places out. As for a quotient, integers correct it.
static inline float$n rounded_root$lanes(float$n x) {
  int$n exponent = as_int$n(x) >> 23;
  int$n square = ((as_int$n(x) & 0x7fffff) | 0x800000) << (~exponent & 1);
  float$n estimate = sqrt(convert_float$n(square) * 0x1p23f);
  int$n digits = convert_int$n(estimate);
  int$n rest = as_int$n((as_uint$n(square) << 23) - as_uint$n(digits) * as_uint$n(digits));
  digits += convert_int$n(convert_float$n(rest) / (estimate + estimate) + 64.0f) - 64;
  rest = as_int$n((as_uint$n(square) << 23) - as_uint$n(digits) * as_uint$n(digits));
  digits = rest > digits ? digits + 1 : digits;
  uint$n bits = (as_uint$n((exponent + 125) >> 1) << 23) + as_uint$n(digits);
  return as_uint$n(exponent - 1) < 254u ? as_float$n(bits) : sqrt(x);
}

