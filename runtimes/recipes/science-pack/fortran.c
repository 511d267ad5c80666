/* What LAPACK needs of other libraries, chiefly Flang's. Flang passes a complex number as two arguments. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FOR_PRECISION(real, f, letter, bytes, bits) \
	int fortran_lround##bits(real x) { return lround##f(x); } \
	real fortran_cabs##f(real x, real y) { return hypot##f(x, y); } \
	real complex fortran_csqrt##f(real x, real y) { return csqrt##f(__builtin_complex(x, y)); } \
	real complex fortran_cexp##f(real x, real y) { return cexp##f(__builtin_complex(x, y)); } \
	real complex _FortranA##letter##powi(real x, real y, int power) \
	{ \
		real complex base = __builtin_complex(x, y), result = 1; \
		for (long rest = labs(power); rest; rest >>= 1, base *= base) \
			if (rest & 1) result *= base; \
		return power < 0 ? 1 / result : result; \
	} \
	int _FortranAExponent##bytes##_4(real x) \
	{ \
		int exponent; \
		frexp##f(x, &exponent); \
		return isfinite(x) ? exponent : __INT_MAX__; \
	}

FOR_PRECISION(float, f, c, 4, 32)
FOR_PRECISION(double, , z, 8, 64)

/* The shorter string counts as padded with spaces. */
int _FortranACharacterCompareScalar1(const unsigned char *a, const unsigned char *b, size_t a_length, size_t b_length)
{
	for (size_t i = 0; i < a_length || i < b_length; i++) {
		int difference = (i < a_length ? a[i] : ' ') - (i < b_length ? b[i] : ' ');
		if (difference) return difference < 0 ? -1 : 1;
	}
	return 0;
}

/* Flang's description of an array of one dimension, which is the only kind that LAPACK assigns in this way. */
struct array {
	char *start;
	size_t element_bytes;
	int version;
	unsigned char rank, type, attribute, has_addendum;
	long lower_bound, count, stride;
};

void _FortranAAssign(struct array *to, const struct array *from, const char *file, int line)
{
	size_t size = to->element_bytes;
	/* The two may overlap. */
	char *copy = malloc(to->count * size + 1);
	if (!copy || to->rank != 1 || from->rank != 1) abort();
	for (long i = 0; i < to->count; i++) memcpy(copy + i * size, from->start + i * from->stride, size);
	for (long i = 0; i < to->count; i++) memcpy(to->start + i * to->stride, copy + i * size, size);
	free(copy);
}

/* OpenBLAS reports bad arguments, but lacks this way to ask for that. */
int xerbla_(const char *routine, int *argument, int length);

void xerbla_array_(const char *routine, int *length, int *argument)
{
	xerbla_(routine, argument, *length);
}
