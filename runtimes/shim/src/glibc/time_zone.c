/* TZ, as musl's time zone code must see it. Given a summer time with no rule, such as EST5EDT, musl would keep it
 * all year; glibc reads the file of that name, or else takes the rule of the United States. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define RULE ",M3.2.0,M11.1.0"

char *__shim_time_zone(const char *variable)
{
	static char completed[64];
	char *zone = getenv(variable);
	size_t length = zone ? strlen(zone) : 0;
	if (!length || length + sizeof RULE > sizeof completed || strpbrk(zone, ",/:") || !strpbrk(zone, "0123456789") ||
	    !isalpha(zone[length - 1]))
		return zone;
	if (length == 7 && strstr("EST5EDT,CST6CDT,MST7MDT,PST8PDT", zone)) return strcat(strcpy(completed, ":"), zone);
	return strcat(strcpy(completed, zone), RULE);
}
