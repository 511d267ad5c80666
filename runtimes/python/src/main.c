/* python: from the snapshot where that gives the same result, otherwise from a cold start. */
#include "guest.h"

#include "fumehood.h"
#include "pycore_pystate.h"

/* The same program, which the kernel starts without its snapshot. */
#define COLD_PYTHON "/usr/libexec/python-cold"

int main(int argc, char **argv)
{
	int is_notebook = argc == 2 && !strcmp(argv[1], "--fumehood-notebook");
	if (Py_IsInitialized()) {
		if (is_notebook && resume_snapshot(2, (char *[]){argv[0], "-u", NULL})) run_notebook();
		if (resume_snapshot(argc, argv)) return Py_RunMain();
		execv(COLD_PYTHON, argv);
		perror("python3");
		return 126;
	}
	__shim_thread_word = &_Py_tss_tstate;
	PyImport_AppendInittab("_fumehood_native", PyInit__fumehood_native);
	PyImport_AppendInittab("_fumehood_kdf", PyInit__fumehood_kdf);
	PyImport_AppendInittab("_ctypes", PyInit__ctypes);
	PyImport_AppendInittab("_multiprocessing", PyInit__multiprocessing);
	PyImport_AppendInittab("_posixsubprocess", PyInit__posixsubprocess);
	if (argc == 2 && !strcmp(argv[1], "--fumehood-snapshot")) make_snapshot();
	if (is_notebook) run_notebook();
	return Py_BytesMain(argc, argv);
}
