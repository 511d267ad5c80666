/* Plain decimals, without musl's 128-bit arithmetic. With up to 15 digits the integer and the power of ten are
 * exact, so one division rounds correctly. The linker sends calls of strtod here. */
#include <ctype.h>
#include <stdint.h>

#define MAX_DIGITS 15

double __real_strtod(const char *text, char **end);

double __wrap_strtod(const char *text, char **end)
{
	const char *at = text + (*text == '-');
	uint64_t integer = 0, scale = 1;
	int digits = 0, in_fraction = 0;
	for (; digits <= MAX_DIGITS; at++) {
		if (isdigit(*at)) {
			integer = 10 * integer + (*at - '0');
			scale *= in_fraction ? 10 : 1;
			digits++;
		} else if (*at == '.' && !in_fraction) {
			in_fraction = 1;
		} else {
			break;
		}
	}
	/* A letter may start an exponent, or a hexadecimal number. */
	if (!digits || digits > MAX_DIGITS || isalpha(*at)) return __real_strtod(text, end);
	if (end) *end = (char *)at;
	double value = (double)integer / (double)scale;
	return *text == '-' ? -value : value;
}
