/* The interpreter of a stateful session. Between blocks it needs no stack on the host: it names a function to go
 * on in, so the host may drop the call that it was in. All of its state is then in its memory. */
#include "guest.h"

#include "fumehood.h"

/* The host's side is in crates/engine. */
enum {
	HOST_BLOCK_PATH = 1010, /* (buffer, size): the length of the path of the block to run */
	HOST_END_BLOCK,         /* (exit code, struct entry *): at the next block it returns 0, or the entry is called */
};

/* What the shim starts a thread from. Its address is also the top of the stack. */
struct entry {
	int (*function)(void *);
	void *argument;
};

static PyObject *run_block;

/* Returns the block's exit code. */
static long serve_block(void)
{
	char path[PATH_MAX];
	long length = __host_call(HOST_BLOCK_PATH, (long)path, sizeof path, 0, 0, 0, 0);
	if (length < 0) _exit(126);
	/* An interruption that came too late for the last block is not meant for this one. */
	if (PyErr_CheckSignals()) PyErr_Clear();

	PyObject *result = PyObject_CallFunction(run_block, "s#", path, (Py_ssize_t)length);
	long code = result ? PyLong_AsLong(result) : 1;
	Py_XDECREF(result);
	PyErr_Clear();
	return code;
}

static int serve_blocks(void *entry)
{
	while (!__host_call(HOST_END_BLOCK, serve_block(), (long)entry, 0, 0, 0, 0)) continue;
	_exit(126);
}

void run_notebook(void)
{
	if (!Py_IsInitialized()) {
		PyConfig config;
		PyConfig_InitPythonConfig(&config);
		PyConfig_SetBytesString(&config, &config.program_name, "python3");
		config.buffered_stdio = 0;
		PyStatus status = Py_InitializeFromConfig(&config);
		if (PyStatus_Exception(status)) Py_ExitStatusException(status);
	}
	PyObject *module = PyImport_ImportModule("_fumehood.notebook");
	run_block = module ? PyObject_CallMethod(module, "start", NULL) : NULL;
	if (!run_block) {
		PyErr_Print();
		_exit(1);
	}
	/* Later blocks overwrite all that is below it on the stack, which by then is not in use. */
	_Alignas(16) struct entry entry = {serve_blocks, &entry};
	_exit(serve_blocks(&entry));
}
