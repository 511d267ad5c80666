/* strftime with glibc's flags (_ - 0 ^ #), widths and conversions (%k %l %P %s), in the C locale.
 * As there, what is not a conversion is copied, where musl would give up on the whole format. */
#define _GNU_SOURCE
#include <ctype.h>
#include <langinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>

/* Longer than any shorthand, such as %c, before padding. */
#define MAX_TEXT 128
#define MAX_WIDTH 100000000

/* A format or a result, of bytes or of wide characters. */
struct text {
	void *data;
	size_t at, size;
	int wide;
};

struct style {
	int pad, width, upper, other_case;
};

static unsigned peek(const struct text *text)
{
	return text->wide ? ((wchar_t *)text->data)[text->at] : ((unsigned char *)text->data)[text->at];
}

static void put(struct text *out, unsigned character, long count)
{
	for (; count > 0 && out->at < out->size; count--, out->at++) {
		if (out->wide) ((wchar_t *)out->data)[out->at] = character;
		else ((char *)out->data)[out->at] = character;
	}
}

static void put_padding(struct text *out, struct style style, long length)
{
	put(out, style.pad == '0' ? '0' : ' ', style.width - length);
}

static void put_words(struct text *out, struct style style, const char *words, int lower)
{
	put_padding(out, style, strlen(words));
	for (const unsigned char *c = (const void *)words; *c; c++)
		put(out, lower ? tolower(*c) : style.upper ? toupper(*c) : *c, 1);
}

static void put_number(struct text *out, struct style style, long long value, int digits, int usual_pad)
{
	char text[24];
	int length = sprintf(text, "%lld", value), pad = style.pad ? style.pad : usual_pad;
	if (pad != '-' && style.width < digits) style.width = digits;
	int sign_first = pad == '0' && value < 0;
	put(out, '-', sign_first);
	put(out, pad == '0' ? '0' : ' ', style.width - length);
	put_words(out, (struct style){0}, text + sign_first, 0);
}

static int days_in(long long year)
{
	return 365 + (year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

/* An ISO week belongs to the year that holds its Thursday. */
static int iso_week(const struct tm *time, long long *year)
{
	int thursday = time->tm_yday - (time->tm_wday + 6) % 7 + 3;
	if (thursday < 0) thursday += days_in(--*year);
	else if (thursday >= days_in(*year)) thursday -= days_in((*year)++);
	return thursday / 7 + 1;
}

static const char *name(nl_item first, unsigned index, unsigned count)
{
	return index < count ? nl_langinfo(first + index) : "?";
}

static const char *zone_name(const struct tm *time)
{
	if (time->tm_zone && *time->tm_zone) return time->tm_zone;
	tzset();
	return time->tm_isdst < 0 ? "" : tzname[time->tm_isdst && *tzname[1]];
}

static const char *shorthand(unsigned conversion)
{
	switch (conversion) {
	case 'c': return "%a %b %e %H:%M:%S %Y";
	case 'D': case 'x': return "%m/%d/%y";
	case 'F': return "%Y-%m-%d";
	case 'r': return "%I:%M:%S %p";
	case 'R': return "%H:%M";
	case 'T': case 'X': return "%H:%M:%S";
	default: return NULL;
	}
}

static int put_textual(struct text *out, struct style style, unsigned conversion, const struct tm *time)
{
	char expanded[MAX_TEXT];
	const char *words;
	int lower = 0;
	if (strchr("aAbhB", conversion)) style.upper |= style.other_case;
	switch (conversion) {
	case 'a': words = name(ABDAY_1, time->tm_wday, 7); break;
	case 'A': words = name(DAY_1, time->tm_wday, 7); break;
	case 'b': case 'h': words = name(ABMON_1, time->tm_mon, 12); break;
	case 'B': words = name(MON_1, time->tm_mon, 12); break;
	case 'p': case 'P':
		words = time->tm_hour > 11 ? "PM" : "AM";
		lower = conversion == 'P' || style.other_case;
		break;
	case 'Z':
		words = zone_name(time);
		lower = style.other_case;
		break;
	case 'n': words = "\n"; break;
	case 't': words = "\t"; break;
	case '%': words = "%"; break;
	case 's':
		sprintf(expanded, "%lld", (long long)mktime((struct tm[]){*time}));
		words = expanded;
		break;
	default:
		if (!shorthand(conversion)) return 0;
		strftime(expanded, sizeof expanded, shorthand(conversion), time);
		words = expanded;
	}
	put_words(out, style, words, lower);
	return 1;
}

static int put_numeric(struct text *out, struct style style, unsigned conversion, const struct tm *time)
{
	long long year = time->tm_year + 1900LL, value;
	int digits = 2, pad = strchr("ekl", conversion) ? '_' : '0';
	if (conversion == 'g' || conversion == 'G') iso_week(time, &year);
	switch (conversion) {
	case 'C': value = year / 100 - (year % 100 < 0), digits = 1; break;
	case 'd': case 'e': value = time->tm_mday; break;
	case 'g': case 'y': value = (year % 100 + 100) % 100; break;
	case 'G': case 'Y': value = year, digits = 1; break;
	case 'H': case 'k': value = time->tm_hour; break;
	case 'I': case 'l': value = time->tm_hour % 12 ? time->tm_hour % 12 : 12; break;
	case 'j': value = time->tm_yday + 1, digits = 3; break;
	case 'm': value = time->tm_mon + 1; break;
	case 'M': value = time->tm_min; break;
	case 'S': value = time->tm_sec; break;
	case 'u': value = (time->tm_wday + 6) % 7 + 1, digits = 1; break;
	case 'U': value = (time->tm_yday - time->tm_wday + 7) / 7; break;
	case 'V': value = iso_week(time, &year); break;
	case 'w': value = time->tm_wday, digits = 1; break;
	case 'W': value = (time->tm_yday - (time->tm_wday + 6) % 7 + 7) / 7; break;
	case 'z':
		if (time->tm_isdst < 0) return 1;
		put_words(out, style, time->tm_gmtoff < 0 ? "-" : "+", 0);
		value = labs(time->tm_gmtoff) / 3600 * 100 + labs(time->tm_gmtoff) / 60 % 60, digits = 4;
		break;
	default: return 0;
	}
	put_number(out, style, value, digits, pad);
	return 1;
}

static struct style read_style(struct text *format)
{
	struct style style = {0};
	for (unsigned flag;; format->at++) {
		flag = peek(format);
		if (flag == '^') style.upper = 1;
		else if (flag == '#') style.other_case = 1;
		else if (flag == '_' || flag == '-' || flag == '0') style.pad = flag;
		else break;
	}
	for (; peek(format) - '0' < 10; format->at++)
		if (style.width < MAX_WIDTH) style.width = style.width * 10 + peek(format) - '0';
	return style;
}

static void convert(struct text *out, struct text *format, const struct tm *time)
{
	size_t start = format->at++;
	struct style style = read_style(format);
	/* E and O ask for a locale's own eras and digits, and these conversions do not take them. */
	const char *refused = peek(format) == 'E' ? "aAbBdDeFgGhHIjklmMSUVwW" : peek(format) == 'O' ? "aAcDFxXY" : "";
	format->at += !!*refused;
	unsigned conversion = peek(format);
	format->at += !!conversion;
	if (conversion && conversion < 128 && !strchr(refused, conversion) &&
	    (put_textual(out, style, conversion, time) || put_numeric(out, style, conversion, time)))
		return;
	size_t end = format->at;
	put_padding(out, style, end - start);
	for (format->at = start; format->at < end; format->at++)
		put(out, style.upper && peek(format) < 128 ? toupper(peek(format)) : peek(format), 1);
}

static size_t format_time(void *buffer, size_t size, const void *pattern, int wide, const struct tm *time)
{
	struct text out = {buffer, 0, size, wide}, format = {(void *)pattern, 0, 0, wide};
	while (peek(&format)) {
		if (peek(&format) == '%') {
			convert(&out, &format, time);
		} else {
			put(&out, peek(&format), 1);
			format.at++;
		}
	}
	if (out.at == size) return 0;
	put(&out, 0, 1);
	return out.at - 1;
}

size_t strftime(char *restrict buffer, size_t size, const char *restrict format, const struct tm *restrict time)
{
	return format_time(buffer, size, format, 0, time);
}

size_t wcsftime(wchar_t *restrict buffer, size_t size, const wchar_t *restrict format, const struct tm *restrict time)
{
	return format_time(buffer, size, format, 1, time);
}

size_t strftime_l(char *restrict buffer, size_t size, const char *restrict format, const struct tm *restrict time,
		  locale_t locale)
{
	return strftime(buffer, size, format, time);
}
