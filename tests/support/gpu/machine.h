// What a translated kernel can use. It includes nothing, so that kernels build quickly.

typedef unsigned char u8, b8;
typedef unsigned short u16, b16;
typedef unsigned u32, b32;
typedef unsigned long long u64, b64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;

// Registers hold bits. As on a GPU, a NaN result narrower than 64 bits loses its sign and payload.
typedef union { u16 bits; _Float16 value; } Half;
typedef union { u32 bits; float value; } Single;
typedef union { u64 bits; double value; } Double;
#define VALUE_f16(x) ((float)((Half)(u16)(x)).value)
#define VALUE_f32(x) (((Single)(u32)(x)).value)
#define VALUE_f64(x) (((Double)(u64)(x)).value)
#define BITS_f16(x) ({ __auto_type v = (x); v != v ? (u16)0x7FFF : ((Half)(_Float16)v).bits; })
#define BITS_f32(x) ({ float v = (x); v != v ? 0x7FFFFFFFu : ((Single)v).bits; })
#define BITS_f64(x) (((Double)(double)(x)).bits)

// A generic address is a shared or local one plus the start of that space's window.
enum { GLOBAL, SHARED, LOCAL, GENERIC };
#define WINDOW(space) ((u64)(space) << 56)

const void *ptx_load(u64 address, u32 size, u32 space, u32 line);
const void *ptx_load_nc(u64 address, u32 size, u32 space, u32 line);
void ptx_store(u64 address, u32 size, u32 space, u32 line, const void *value);
void ptx_trap(u32 line, const char *why) __attribute__((noreturn));

#define HELPER static __attribute__((noinline, unused))
#define UNSPECIFIED 0x5A3C96E1D2B4873Bull

HELPER double minimum(double a, double b) {
  return a != a || b < a || (b == a && __builtin_signbit(b)) ? b : a;
}

HELPER double maximum(double a, double b) {
  return a != a || b > a || (b == a && __builtin_signbit(a)) ? b : a;
}

// Turns the bits of the float nearest to `exact` into those of its directed rounding.
HELPER u64 directed(u64 bits, long double nearest, long double exact, char toward) {
  int outward = toward == (exact < 0 ? 'm' : 'p');
  nearest = __builtin_fabsl(nearest), exact = __builtin_fabsl(exact);
  return outward ? bits + (nearest < exact) : bits - (nearest > exact);
}

HELPER u64 saturated(long double x, s64 low, u64 high, u64 if_nan) {
  return x != x ? if_nan : x <= low ? (u64)low : x >= high ? high : x < 0 ? (u64)(s64)x : (u64)x;
}

HELPER u64 extract_field(u64 a, u8 start, u8 length, int width, int is_signed) {
  int last = start + length < width ? start + length - 1 : width - 1;
  u64 sign = is_signed && length ? a >> last & 1 : 0, d = 0;
  for (int i = 0; i < width; i++)
    d |= (i < length && start + i < width ? a >> (start + i) & 1 : sign) << i;
  return d;
}

HELPER u64 insert_field(u64 a, u64 b, u8 start, u8 length, int width) {
  for (int i = 0; i < length && start + i < width; i++)
    b = (b & ~(1ull << (start + i))) | (a >> i & 1) << (start + i);
  return b;
}

HELPER u64 reversed(u64 a, int width) {
  u64 d = 0;
  for (int i = 0; i < width; i++) d = d << 1 | (a >> i & 1);
  return d;
}

HELPER u32 permuted(u32 a, u32 b, u32 selectors) {
  u32 d = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    s8 byte = ((u64)b << 32 | a) >> 8 * (selectors & 7);
    d |= (u32)(u8)(selectors & 8 ? byte >> 7 : byte) << 8 * i;
  }
  return d;
}
