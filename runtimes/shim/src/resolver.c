/* There is no name server. The host is asked for a name that /etc/hosts lacks, unless that could only mean this
 * machine. It has an address only for what the operator has listed. */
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

/* The "query" is its own answer: a header, and one record with the address. */
int __res_mkquery(int op, const char *name, int class, int type, const unsigned char *data, int data_length,
		  const unsigned char *record, unsigned char *query, int query_length)
{
	long address = is_local(name) ? 0 : host(HOST_RESOLVE, name);
	unsigned char answer[] = {
		[7] = 1, [14] = T_A, [16] = C_IN, [22] = 4, address >> 24, address >> 16, address >> 8, address,
	};
	if (address <= 0 || query_length < (int)sizeof answer) return -1;
	memcpy(query, answer, sizeof answer);
	return sizeof answer;
}

int __res_msend_rc(int count, const unsigned char *const *queries, const int *query_lengths,
		   unsigned char *const *answers, int *answer_lengths, int room, const void *settings)
{
	while (count--) memcpy(answers[count], queries[count], answer_lengths[count] = query_lengths[count]);
	return 0;
}

/* getnameinfo sends its query without asking whether it was made. */
int __res_send(const unsigned char *query, int query_length, unsigned char *answer, int answer_length)
{
	errno = ECONNREFUSED;
	return -1;
}
