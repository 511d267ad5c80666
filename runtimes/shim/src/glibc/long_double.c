/* A long double has 113 bits here and 64 on x86, so a tie such as `printf %.2f 3.105` would round the other way.
 * The linker sends calls of strtold here, and the recipe of coreutils sends the arithmetic of seq and numfmt. */
#include <math.h>

long double __real_strtold(const char *text, char **end);

static long double to_64_bits(long double value)
{
	int exponent;
	long double fraction = frexpl(value, &exponent);
	return isfinite(value) ? ldexpl(rintl(ldexpl(fraction, 64)), exponent - 64) : value;
}

long double __wrap_strtold(const char *text, char **end)
{
	return to_64_bits(__real_strtold(text, end));
}

#define OPERATION(name, operator) \
	long double name(long double a, long double b) \
	{ \
		return to_64_bits(a operator b); \
	}
OPERATION(__addx87, +)
OPERATION(__subx87, -)
OPERATION(__mulx87, *)
OPERATION(__divx87, /)
