// Loads and stores. They are macros, so that one definition serves every address space and type of element.

//: vload${VECTOR}
#define vload$n(offset, pointer) ({ \
  typedef __typeof_unqual__(*(pointer)) loaded_vector_ __attribute__((ext_vector_type($n))); \
  loaded_vector_ loaded_; \
  __builtin_memcpy(&loaded_, (pointer) + (size_t)(offset) * $n, sizeof(loaded_)); \
  loaded_; \
})

//: vstore${VECTOR}
#define vstore$n(value, offset, pointer) ({ \
  typedef __typeof_unqual__(*(pointer)) stored_vector_ __attribute__((ext_vector_type($n))); \
  stored_vector_ stored_ = (value); \
  (void)__builtin_memcpy((pointer) + (size_t)(offset) * $n, &stored_, sizeof(stored_)); \
})

//: vload(?P<aligned>a?)_half${WIDTH}
#define vload${aligned}_half$n(offset, pointer) ({ \
  ushort$n halves_; \
  __builtin_memcpy(&halves_, (pointer) + (size_t)(offset) * (sizeof(halves_) / 2), sizeof(halves_)); \
  half_to_float(halves_); \
})

//: vstore(?P<aligned>a?)_half${WIDTH}
#define vstore${aligned}_half$n(value, offset, pointer) ({ \
  ushort$n rounded_ = float_to_half((float$n)(value)); \
  (void)__builtin_memcpy((pointer) + (size_t)(offset) * (sizeof(rounded_) / 2), &rounded_, sizeof(rounded_)); \
})

