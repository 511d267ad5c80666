/* `awk -i inplace` loads an extension. Nothing can be loaded here, so that one is linked in. */
#include <dlfcn.h>
#include <string.h>

extern int plugin_is_GPL_compatible;
int dl_load(const void *api, void *id);

void *dlopen(const char *path, int flags)
{
	return strcmp(path, "/usr/lib/gawk/inplace.so") ? NULL : &plugin_is_GPL_compatible;
}

void *dlsym(void *restrict library, const char *restrict name)
{
	return strcmp(name, "dl_load") ? library : (void *)dl_load;
}
