/* musl accepts any locale's name and then formats as in "C". Programs expect an error for one that is
 * not installed, and have a fallback ready for it. The linker sends calls of setlocale here. */
#include <string.h>
#include <strings.h>

char *__real_setlocale(int category, const char *name);

static int is_installed(const char *name)
{
	/* A list of names is one that setlocale itself returned. */
	return !*name || strchr(name, ';') || !strcmp(name, "C") || !strcmp(name, "POSIX") ||
	       !strcasecmp(name, "C.UTF-8") || !strcasecmp(name, "C.utf8");
}

char *__wrap_setlocale(int category, const char *name)
{
	return !name || is_installed(name) ? __real_setlocale(category, name) : NULL;
}
