/* As glibc works it out, so that the last digit is the same: the exponent's share, plus the fraction's by way of log. */
#include <math.h>

#define LOG10_OF_2_HIGH 0x1.34413509f6p-2
#define LOG10_OF_2_LOW 0x1.9fef311f12b36p-42

double log10(double value)
{
	if (!(value > 0) || isinf(value)) return log(value);
	int exponent;
	double fraction = frexp(value, &exponent);
	if (exponent > 0) fraction *= 2, exponent--;
	return exponent * LOG10_OF_2_LOW + M_LOG10E * log(fraction) + exponent * LOG10_OF_2_HIGH;
}
