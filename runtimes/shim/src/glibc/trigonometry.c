/* glibc's sine, cosine and tangent are nearly always the nearest double. musl's are often the next one, which shows
 * in the last digit that a program prints. These work in pairs of doubles. */
#include <math.h>

/* musl's reduction to within an eighth of a turn. Returns the quarter. */
int __rem_pio2(double angle, double *rest);

/* The number high + low. */
typedef struct {
	double high, low;
} pair;

static pair normal(double large, double small)
{
	double high = large + small;
	return (pair){high, large - high + small};
}

/* `large` must be the larger. */
static pair add(pair large, pair small)
{
	pair sum = normal(large.high, small.high);
	return normal(sum.high, sum.low + large.low + small.low);
}

/* Halves whose products are exact. */
static pair halves(double value)
{
	double scaled = value * (0x1p27 + 1), high = scaled - (scaled - value);
	return (pair){high, value - high};
}

static pair times(pair a, pair b)
{
	pair x = halves(a.high), y = halves(b.high);
	double high = a.high * b.high;
	double error = x.high * y.high - high + x.high * y.low + x.low * y.high + x.low * y.low;
	return (pair){high, error + a.high * b.low + a.low * b.high};
}

/* Taylor's series. Only the first three terms need more than a double. */
static pair sine(pair x)
{
	pair square = times(x, x);
	double z = square.high;
	double tail = z * (-1 / 5040. + z * (1 / 362880. + z * (-1 / 39916800. + z * (1 / 6227020800. +
		      z * (-1 / 1307674368000. + z * (1 / 355687428096000. - z / 121645100408832000.))))));
	pair sum = normal(1 / 120., tail + 1.1564823173178714e-19);
	sum = add((pair){-1 / 6., -9.25185853854297e-18}, times(square, sum));
	return add(x, times(times(x, square), sum));
}

static pair cosine(pair x)
{
	pair square = times(x, x);
	double z = square.high;
	double tail = z * (-1 / 720. + z * (1 / 40320. + z * (-1 / 3628800. + z * (1 / 479001600. +
		      z * (-1 / 87178291200. + z * (1 / 20922789888000. - z / 6402373705728000.))))));
	pair sum = normal(1 / 24., tail + 2.3129646346357427e-18);
	sum = add((pair){-0.5, 0}, times(square, sum));
	return add((pair){1, 0}, times(square, sum));
}

static pair sine_ahead(double angle, int quarters)
{
	double rest[2] = {angle, 0};
	if (!(fabs(angle) < M_PI_4)) quarters += __rem_pio2(angle, rest);
	pair x = {rest[0], rest[1]}, value = quarters & 1 ? cosine(x) : sine(x);
	return quarters & 2 ? (pair){-value.high, -value.low} : value;
}

#define TINY 0x1p-27

double sin(double angle)
{
	return fabs(angle) < TINY ? angle : sine_ahead(angle, 0).high;
}

double cos(double angle)
{
	return sine_ahead(angle, 1).high;
}

double tan(double angle)
{
	if (fabs(angle) < TINY) return angle;
	pair above = sine_ahead(angle, 0), below = sine_ahead(angle, 1);
	double guess = above.high / below.high;
	pair back = times((pair){guess, 0}, below);
	return guess + (above.high - back.high - back.low + above.low) / below.high;
}
