/* The end of a process that started from the snapshot. CPython's own finalisation frees every object,
 * which copies every page of the snapshot; this does only the parts that a program can observe.
 * The linker sends calls of Py_FinalizeEx and Py_Exit here. */
#include "guest.h"

#include <sys/mman.h>

#include "pycore_interp.h"
#include "pycore_pylifecycle.h"
#include "pycore_pystate.h"
#include "pycore_runtime.h"

#define RESERVE_BYTES (256 << 10)

int __real_Py_FinalizeEx(void);

static void *reserve;

void reserve_for_finish(void)
{
	reserve = mmap(NULL, RESERVE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Returns -1 if the method raises or returns False. */
static int call(PyObject *object, const char *method, const char *occasion)
{
	PyObject *result = PyObject_CallMethod(object, method, NULL);
	if (!result) PyErr_FormatUnraisable("Exception ignored on %s", occasion);
	int status = !result || result == Py_False ? -1 : 0;
	Py_XDECREF(result);
	return status;
}

static int flush(PyObject *name)
{
	PyObject *stream = PyDict_GetItem(_PyInterpreterState_GET()->sysdict, name);
	if (!stream || stream == Py_None) return 0;
	PyObject *closed = PyObject_GetAttr(stream, &_Py_ID(closed));
	int is_closed = closed && PyObject_IsTrue(closed) > 0;
	Py_XDECREF(closed);
	PyErr_Clear();
	if (is_closed) return 0;
	PyObject *result = PyObject_CallMethodNoArgs(stream, &_Py_ID(flush));
	Py_XDECREF(result);
	if (result) return 0;
	if (name == &_Py_ID(stdout)) PyErr_FormatUnraisable("Exception ignored on flushing sys.stdout");
	PyErr_Clear();
	return -1;
}

int __wrap_Py_FinalizeEx(void)
{
	if (!snapshot_module) return __real_Py_FinalizeEx();
	PyThreadState *thread = _PyThreadState_GET();
	thread->interp->finalizing = 1;
	PyObject *threading = PyImport_GetModule(&_Py_ID(threading));
	if (threading) call(threading, "_shutdown", "threading shutdown");
	_PyAtExit_Call(thread->interp);

	/* From here on a daemon thread ends when it next wants the GIL. */
	_PyInterpreterState_SetFinalizing(thread->interp, thread);
	_PyRuntimeState_SetFinalizing(&_PyRuntime, thread);
	munmap(reserve, RESERVE_BYTES);
	int status = flush(&_Py_ID(stdout)) | flush(&_Py_ID(stderr));
	int released = call(snapshot_module, "release_program", "releasing the program's objects");
	if (!status) status = flush(&_Py_ID(stdout)) | flush(&_Py_ID(stderr));
	return status | released;
}

_Noreturn void __wrap_Py_Exit(int code)
{
	exit(__wrap_Py_FinalizeEx() < 0 ? 120 : code);
}
