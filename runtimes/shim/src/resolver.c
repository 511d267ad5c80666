/* There is no name server. A name that /etc/hosts lacks is not found, and is reported to the host unless it could
 * only mean this machine. */
#include <errno.h>
#include <resolv.h>
#include <string.h>
#include <strings.h>

#include "shim.h"

static int is_in_domain(const char *name, const char *domain)
{
	size_t length = strlen(name), suffix = strlen(domain);
	if (length && name[length - 1] == '.') length--;
	if (length < suffix || strncasecmp(name + length - suffix, domain, suffix)) return 0;
	return length == suffix || name[length - suffix - 1] == '.';
}

static int is_local(const char *name)
{
	/* The names by which loopback and unspecified addresses are looked up in reverse. */
	return is_in_domain(name, "localhost") || is_in_domain(name, "127.in-addr.arpa") ||
	       is_in_domain(name, "0.0.0.0.in-addr.arpa") ||
	       is_in_domain(name, "0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.ip6.arpa");
}

int __res_mkquery(int op, const char *name, int class, int type, const unsigned char *data, int data_length,
		  const unsigned char *record, unsigned char *query, int query_length)
{
	if (!is_local(name)) host(HOST_RESOLVE, name);
	return -1;
}

/* getnameinfo sends its query without asking whether it was made. */
int __res_send(const unsigned char *query, int query_length, unsigned char *answer, int answer_length)
{
	errno = ECONNREFUSED;
	return -1;
}
