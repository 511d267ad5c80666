/* python: from the snapshot where that gives the same result, otherwise from a cold start. */
#include "guest.h"

#include "fumehood.h"
#include "pycore_pystate.h"

/* The same program, which the kernel starts without its snapshot. */
#define COLD_PYTHON "/usr/libexec/python-cold"

int main(int argc, char **argv)
{
	if (Py_IsInitialized()) {
		if (resume_snapshot(argc, argv)) return Py_RunMain();
		execv(COLD_PYTHON, argv);
		perror("python3");
		return 126;
	}
	__shim_thread_word = &_Py_tss_tstate;
	PyImport_AppendInittab("_fumehood_native", PyInit__fumehood_native);
	PyImport_AppendInittab("_posixsubprocess", PyInit__posixsubprocess);
	if (argc == 2 && !strcmp(argv[1], "--fumehood-snapshot")) make_snapshot();
	return Py_BytesMain(argc, argv);
}
