/* strptime with the conversions that glibc has and musl lacks (%F %s %z %Z and more), in the C locale. */
#define _GNU_SOURCE
#include <ctype.h>
#include <langinfo.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define UNSET (-1)

/* The input, which is NULL after a mismatch, and what can only be applied once all of it is read. */
struct parser {
	const char *at;
	int century, short_year, hour_of_12, afternoon, has_date, has_month, has_weekday, has_year_day;
};

static void skip_space(struct parser *p)
{
	while (isspace((unsigned char)*p->at)) p->at++;
}

static int number(struct parser *p, int least, int most, int digits)
{
	skip_space(p);
	int value = 0;
	const char *start = p->at;
	for (; digits-- && isdigit((unsigned char)*p->at) && value * 10 <= most; p->at++) value = value * 10 + *p->at - '0';
	if (p->at == start || value < least || value > most) p->at = NULL;
	return value;
}

static int name(struct parser *p, nl_item full, nl_item abbreviated, int count)
{
	for (int i = 0; i < 2 * count; i++) {
		const char *text = nl_langinfo((i < count ? full : abbreviated) + i % count);
		if (strncasecmp(p->at, text, strlen(text))) continue;
		p->at += strlen(text);
		return i % count;
	}
	p->at = NULL;
	return 0;
}

static long offset(struct parser *p)
{
	skip_space(p);
	char sign = *p->at++;
	if (sign == 'Z') return 0;
	if ((sign != '+' && sign != '-') || strspn(p->at, "0123456789") < 2) p->at = NULL;
	int minutes = p->at ? number(p, 0, 99, 2) * 60 : 0;
	if (p->at && *p->at == ':' && isdigit((unsigned char)p->at[1])) p->at++;
	if (p->at && isdigit((unsigned char)*p->at)) minutes += number(p, 0, 59, 2);
	return minutes * (sign == '-' ? -60 : 60);
}

static void parse(struct parser *p, const char *format, struct tm *time);

static void convert(struct parser *p, char conversion, struct tm *time)
{
	p->has_date |= !!strchr("bBhCdemyY", conversion);
	p->has_month |= !!strchr("bBhm", conversion);
	p->has_weekday |= !!strchr("aAuw", conversion);
	switch (conversion) {
	case 'a': case 'A': time->tm_wday = name(p, DAY_1, ABDAY_1, 7); break;
	case 'b': case 'B': case 'h': time->tm_mon = name(p, MON_1, ABMON_1, 12); break;
	case 'c': parse(p, "%a %b %e %H:%M:%S %Y", time); break;
	case 'C': p->century = number(p, 0, 99, 2); break;
	case 'd': case 'e': time->tm_mday = number(p, 1, 31, 2); break;
	case 'D': case 'x': parse(p, "%m/%d/%y", time); break;
	case 'F': parse(p, "%Y-%m-%d", time); break;
	case 'g': number(p, 0, 99, 2); break;
	case 'G': number(p, 0, 9999, 4); break;
	case 'H': case 'k': time->tm_hour = number(p, 0, 23, 2), p->hour_of_12 = 0; break;
	case 'I': case 'l': time->tm_hour = number(p, 1, 12, 2) % 12, p->hour_of_12 = 1; break;
	case 'j': time->tm_yday = number(p, 1, 366, 3) - 1, p->has_year_day = 1; break;
	case 'm': time->tm_mon = number(p, 1, 12, 2) - 1; break;
	case 'M': time->tm_min = number(p, 0, 59, 2); break;
	case 'n': case 't': skip_space(p); break;
	case 'p': p->afternoon = name(p, AM_STR, AM_STR, 2); break;
	case 'r': parse(p, "%I:%M:%S %p", time); break;
	case 'R': parse(p, "%H:%M", time); break;
	case 's':
		if (!isdigit((unsigned char)*p->at) || !localtime_r(&(time_t){strtoll(p->at, (char **)&p->at, 10)}, time))
			p->at = NULL;
		break;
	case 'S': time->tm_sec = number(p, 0, 61, 2); break;
	case 'T': case 'X': parse(p, "%H:%M:%S", time); break;
	case 'u': time->tm_wday = number(p, 1, 7, 1) % 7; break;
	case 'U': case 'V': case 'W': number(p, 0, 53, 2); break;
	case 'w': time->tm_wday = number(p, 0, 6, 1); break;
	case 'y': p->short_year = number(p, 0, 99, 2); break;
	case 'Y': time->tm_year = number(p, 0, 9999, 4) - 1900, p->short_year = UNSET; break;
	case 'z': time->tm_gmtoff = offset(p); break;
	case 'Z':
		skip_space(p);
		p->at += strcspn(p->at, " \t\n");
		break;
	case '%': p->at = *p->at == '%' ? p->at + 1 : NULL; break;
	default: p->at = NULL;
	}
}

static void parse(struct parser *p, const char *format, struct tm *time)
{
	for (; *format && p->at; format++) {
		if (isspace((unsigned char)*format)) {
			skip_space(p);
		} else if (*format != '%') {
			p->at = *p->at == *format ? p->at + 1 : NULL;
		} else {
			format += 1 + strspn(format + 1, "_-^#0123456789EO");
			convert(p, *format, time);
			if (!*format) return;
		}
	}
}

static void complete_date(const struct parser *p, struct tm *time)
{
	int by_year_day = p->has_year_day && !p->has_month;
	struct tm date = {.tm_year = time->tm_year, .tm_mday = by_year_day ? time->tm_yday + 1 : time->tm_mday};
	if (!by_year_day) date.tm_mon = time->tm_mon;
	timegm(&date);
	if (by_year_day) time->tm_mon = date.tm_mon, time->tm_mday = date.tm_mday;
	if (!p->has_weekday) time->tm_wday = date.tm_wday;
	if (!p->has_year_day) time->tm_yday = date.tm_yday;
}

char *strptime(const char *restrict text, const char *restrict format, struct tm *restrict time)
{
	struct parser p = {.at = text, .century = UNSET, .short_year = UNSET};
	parse(&p, format, time);
	if (!p.at) return NULL;
	if (p.hour_of_12 && p.afternoon) time->tm_hour += 12;
	if (p.century != UNSET) time->tm_year = (p.century - 19) * 100 + (p.short_year == UNSET ? 0 : p.short_year);
	else if (p.short_year != UNSET) time->tm_year = p.short_year + (p.short_year < 69 ? 100 : 0);
	if (p.has_date) complete_date(&p, time);
	return (char *)p.at;
}
