/* Tells Python of the pack's extension modules, which gather.py lists. */
#include "Python.h"

#define MODULE(name, start) PyObject *start(void);
#include "modules.h"
#undef MODULE

__attribute__((constructor)) static void add_modules(void)
{
#define MODULE(name, start) {name, start},
	static struct _inittab modules[] = {
#include "modules.h"
		{NULL},
	};
	PyImport_ExtendInittab(modules);
}

/* The destructors of the modules' static objects only free memory, which at exit would copy much of the snapshot. */
int __wrap___cxa_atexit(void (*destructor)(void *), void *object, void *library)
{
	return 0;
}
