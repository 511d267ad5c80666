/* Where Python programs expect glibc and the shell's tools are better off with musl.
 * The linker sends calls of these functions here. */
#include "guest.h"

#include <pthread.h>
#include <strings.h>

#include "pycore_ceval.h"
#include "pycore_interp.h"
#include "pycore_pystate.h"

/* As large as the first thread's, in recipes/python/build.sh. */
#define DEEP_STACK (8 << 20)

char *__real_setlocale(int category, const char *name);
struct tm *__real_gmtime_r(const time_t *seconds, struct tm *time);
int __real_pthread_attr_init(pthread_attr_t *attributes);

static int is_installed(const char *name)
{
	/* A list of names is one that setlocale itself returned. */
	return !*name || strchr(name, ';') || !strcmp(name, "C") || !strcmp(name, "POSIX") ||
	       !strcasecmp(name, "C.UTF-8") || !strcasecmp(name, "C.utf8");
}

/* musl accepts any locale and then formats as in "C". Programs have a fallback ready for an error. */
char *__wrap_setlocale(int category, const char *name)
{
	return !name || is_installed(name) ? __real_setlocale(category, name) : NULL;
}

struct tm *__wrap_gmtime_r(const time_t *seconds, struct tm *time)
{
	if (!__real_gmtime_r(seconds, time)) return NULL;
	time->tm_zone = "GMT";
	return time;
}

/* All of a stack counts as memory, so the usual one is only enough for the usual recursion limit. */
int __wrap_pthread_attr_init(pthread_attr_t *attributes)
{
	int error = __real_pthread_attr_init(attributes);
	if (error || _PyInterpreterState_Main()->ceval.recursion_limit <= Py_DEFAULT_RECURSION_LIMIT) return error;
	return pthread_attr_setstacksize(attributes, DEEP_STACK);
}
