// Clang offers doubles and halves on x86 only. `begin` declares an extension that the target does not list.
#pragma OPENCL EXTENSION cl_khr_fp64 : begin
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : begin
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
// Vectors wider than a register pass only between functions of one object, which agree on how.
#pragma clang diagnostic ignored "-Wpsabi"

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef ulong size_t;
#define VECTOR_OF(type, lanes) typedef type type##lanes __attribute__((ext_vector_type(lanes)));
#define VECTORS_OF(type) VECTOR_OF(type, 2) VECTOR_OF(type, 4) VECTOR_OF(type, 8) VECTOR_OF(type, 16)
VECTORS_OF(char) VECTORS_OF(short) VECTORS_OF(int) VECTORS_OF(long)
VECTORS_OF(uchar) VECTORS_OF(ushort) VECTORS_OF(uint) VECTORS_OF(ulong)
VECTORS_OF(half) VECTORS_OF(float) VECTORS_OF(double)

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
// A few instructions are always inlined. With more, the optimizer weighs the call against the size.
#define SHORT_BUILTIN static inline __attribute__((overloadable, always_inline))
#define LONG_BUILTIN static inline __attribute__((overloadable))
#if defined(__FMA__) || defined(__aarch64__)
#define HAS_FMA
#endif

// The optimizer turns loops and array initializers into calls of these, whatever the source mentions. They are weak so
// that several objects link together, and hidden so that the rest of the process keeps its own. On macOS every
// library is linked to libSystem, which has them.
#define LIBRARY_FUNCTION __attribute__((weak, visibility("hidden"), no_builtin))
typedef uchar16 __attribute__((aligned(1))) sixteen_bytes;

#ifndef __APPLE__
LIBRARY_FUNCTION void *memset(void *start, int byte, size_t size) {
  uchar *to = start;
  #pragma nounroll
  for (; size >= 16; size -= 16, to += 16) *(sixteen_bytes *)to = (uchar16)((uchar)byte);
  #pragma nounroll
  while (size--) *to++ = byte;
  return start;
}

LIBRARY_FUNCTION void *memmove(void *start, const void *source, size_t size) {
  uchar *to = start;
  const uchar *from = source;
  if ((size_t)to - (size_t)from < size) {
    #pragma nounroll
    while (size--) to[size] = from[size];
    return start;
  }
  #pragma nounroll
  for (; size >= 16; size -= 16, to += 16, from += 16) *(sixteen_bytes *)to = *(const sixteen_bytes *)from;
  #pragma nounroll
  while (size--) *to++ = *from++;
  return start;
}

LIBRARY_FUNCTION void *memcpy(void *start, const void *source, size_t size) { return memmove(start, source, size); }
#endif

#if defined(_WIN32) && defined(__x86_64__)
// Windows grows a stack by one page at a time. So a function with a larger frame first calls this, with the size in
// rax, to touch each page in order. No register may change.
LIBRARY_FUNCTION __attribute__((naked)) void ___chkstk_ms(void) {
  __asm__(
      "push %rcx; push %rax; lea 24(%rsp), %rcx\n"
      "1: cmp $4096, %rax; jb 2f\n"
      "sub $4096, %rcx; test %rcx, (%rcx); sub $4096, %rax; jmp 1b\n"
      "2: sub %rax, %rcx; test %rcx, (%rcx)\n"
      "pop %rax; pop %rcx; ret");
}
#elif defined(_WIN32) && defined(__aarch64__)
// The same, with a sixteenth of the size in x15. Only x16 and x17 may change.
LIBRARY_FUNCTION __attribute__((naked)) void __chkstk(void) {
  __asm__(
      "sub x16, sp, x15, lsl #4; mov x17, sp\n"
      "1: sub x17, x17, #4096; cmp x17, x16; csel x17, x17, x16, hi; ldr xzr, [x17]; b.hi 1b\n"
      "ret");
}
#endif

