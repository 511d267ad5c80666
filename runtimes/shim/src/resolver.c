/* There is no network. A name that /etc/hosts lacks is reported to the host, and not found. */
#include <resolv.h>

#include "shim.h"

int __res_mkquery(int op, const char *name, int class, int type, const unsigned char *data, int data_length,
		  const unsigned char *record, unsigned char *query, int query_length)
{
	host(HOST_RESOLVE, name);
	return -1;
}
