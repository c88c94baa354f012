// Conversions between types. `header.py` explains the layout of this file.

//: as_${TYPE}${WIDTH}
#define as_$type$n(x) __builtin_astype((x), $type$n)

//: convert_(?P<type>half|float|double)(?P<n>)
#define convert_$type(x) (($type)(x))

//: convert_(?P<type>half|float|double)${VECTOR}
#define convert_$type$n(x) __builtin_convertvector((x), $type$n)

//: convert_${TYPE}(?P<n>)
#define convert_$type(x) _Generic((x), float: float_to_$type(x), default: ($type)(x))

//: convert_${TYPE}${VECTOR}
// Both branches must compile for any argument, hence the first one's conversion, which does nothing when it is chosen.
#define convert_$type$n(x) \
  _Generic((x), float$n: float_to_$type$n(convert_float$n(x)), default: __builtin_convertvector((x), $type$n))

//: float_to_(?P<type>u?char|u?short)(?P<n>)
SHORT_BUILTIN $type float_to_$type(float x) { return float_to_int(x); }

//: float_to_(?P<type>u?char|u?short)${VECTOR}
SHORT_BUILTIN $type$n float_to_$type$n(float$n x) { return __builtin_convertvector(float_to_int$n(x), $type$n); }

//: float_to_(?P<type>int)(?P<n>)
// A cast of NaN, or of a float out of range, lets the optimizer delete whatever depends on it. These are the same
// instructions with their results defined: x86 gives the least integer, and Arm saturates and gives 0 for NaN.
#ifdef __x86_64__
SHORT_BUILTIN int float_to_int(float x) { return __builtin_ia32_cvttss2si((float4)(x)); }
#else
int float_to_int(float) __asm("llvm.fptosi.sat.i32.f32");
#endif

//: float_to_(?P<type>long)(?P<n>)
#ifdef __x86_64__
SHORT_BUILTIN long float_to_long(float x) { return __builtin_ia32_cvttss2si64((float4)(x)); }
#else
long float_to_long(float) __asm("llvm.fptosi.sat.i64.f32");
#endif

//: float_to_(?P<type>int)(?P<n>4)
#ifdef __x86_64__
SHORT_BUILTIN int4 float_to_int4(float4 x) { return __builtin_ia32_cvttps2dq(x); }
#else
int4 float_to_int4(float4) __asm("llvm.fptosi.sat.v4i32.v4f32");
#endif

//: float_to_(?P<type>int)(?P<n>8)
SHORT_BUILTIN int8 float_to_int8(float8 x) {
#ifdef __AVX__
  return __builtin_ia32_cvttps2dq256(x);
#else
  return (int8)(float_to_int4(x.lo), float_to_int4(x.hi));
#endif
}

//: float_to_(?P<type>int)(?P<n>16)
SHORT_BUILTIN int16 float_to_int16(float16 x) {
#ifdef __AVX512F__
  const int current_rounding = 4;
  return __builtin_ia32_cvttps2dq512_mask(x, (int16)(0), 0xffff, current_rounding);
#else
  return (int16)(float_to_int8(x.lo), float_to_int8(x.hi));
#endif
}

//: float_to_(?P<type>int|long)${VECTOR}
SHORT_BUILTIN $type$n float_to_$type$n(float$n x) {
  return ($type$n)(float_to_$type$narrower(x.lo), float_to_$type$narrower(x.hi));
}

//: float_to_u(?P<type>int|long)${WIDTH}
// What lies past the signed range is moved down into it. Negative numbers convert as signed, and so wrap round.
SHORT_BUILTIN u$type$n float_to_u$type$n(float$n x) {
  const u$type top_bit = (u$type)1 << (8 * sizeof($type) - 1);
  float$n excess = x >= (float)top_bit ? (float)top_bit : 0.0f;
  return as_u$type$n(float_to_$type$n(x - excess)) ^ as_u$type$n(float_to_$type$n(-excess));
}

//: half_to_float
SHORT_BUILTIN float$n half_to_float(ushort$n bits) {
#if defined(__F16C__) || defined(__aarch64__)
  return convert_float$n(__builtin_astype(bits, half$n));
#else
  int$n wide = convert_int$n(bits), size = wide & 0x7fff;
  // The exponent's bias goes from 15 to 127, and the exponent of infinity from 31 to 255.
  int$n normal = (size << 13) + (size >= 0x7c00 ? 224 << 23 : 112 << 23);
  int$n subnormal = as_int$n(convert_float$n(size) * 0x1p-24f);
  return as_float$n((size < 0x400 ? subnormal : normal) | (wide ^ size) << 16);
#endif
}

//: float_to_half
// Rounds to the nearest, and ties to even.
SHORT_BUILTIN ushort$n float_to_half(float$n x) {
#if defined(__F16C__) || defined(__aarch64__)
  return as_ushort$n(convert_half$n(x));
#else
  int$n size = as_int$n(x) & 0x7fffffff;
  int$n normal = min((size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00);
  // The last place of 0.5 is the least subnormal half, so the addition does the rounding.
  int$n subnormal = as_int$n(as_float$n(size) + 0.5f) - as_int(0.5f);
  int$n bits = x != x ? 0x7e00 : size < as_int(0x1p-14f) ? subnormal : normal;
  return convert_ushort$n(bits | (as_int$n(x) >> 16 & 0x8000));
#endif
}

