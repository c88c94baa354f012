// From a pair of bytes for each lane to a pair of shorts, as a dot product of shorts takes them.
typedef char narrow_pairs$lanes __attribute__((ext_vector_type($shorts)));
typedef short wide_pairs$lanes __attribute__((ext_vector_type($shorts)));
static inline int$n widen_bytes$lanes(short$n pairs) {
  return __builtin_astype(__builtin_convertvector(__builtin_astype(pairs, narrow_pairs$lanes), wide_pairs$lanes), int$n);
}
