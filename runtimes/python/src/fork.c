/* os.fork without the cost of Asyncify. The child gets a copy of the memory but none of the C calls
 * in progress. It needs few of them: calls between Python functions are frames in memory, which it
 * resumes one by one. Only returning into C code (a callback's caller, say) is out of reach. */
#include "guest.h"

#include <pty.h>
#include <utmp.h>

#include "fumehood.h"
#include "pycore_ceval.h"
#include "pycore_code.h"
#include "pycore_frame.h"
#include "pycore_pystate.h"

PyObject *__real_PyInit_posix(void);
void shared_sem_after_fork(void);

static PyCFunction posix_fork, posix_forkpty;
/* While a thread is in os.fork: the place in its caller's stack where the result belongs. */
static Py_tss_t result_slot = Py_tss_NEEDS_INIT;

static int is_main_module(_PyInterpreterFrame *frame)
{
	PyObject *main = PyDict_GetItemString(PyImport_GetModuleDict(), "__main__");
	return main && PyModule_Check(main) && frame->f_locals == PyModule_GetDict(main) &&
	       _PyUnicode_EqualToASCIIString(_PyFrame_GetCode(frame)->co_name, "<module>");
}

/* Does what the interpreter does when a call from this frame returns `result`, or raises. */
static PyObject *resume(PyThreadState *thread, _PyInterpreterFrame *frame, PyObject *result)
{
	if (result) {
		_PyFrame_StackPush(frame, result);
		frame->instr_ptr += frame->return_offset;
	}
	frame->return_offset = 0;
	thread->current_frame = frame->previous;
	thread->py_recursion_remaining++;
	return _PyEval_EvalFrameDefault(thread, frame, !result);
}

struct child {
	PyObject **result_slot;
	/* The two ends of its pseudo-terminal, or -1. */
	int master, slave;
};

static void run_child(void *argument)
{
	struct child child = *(struct child *)argument;
	if (child.master >= 0) {
		close(child.master);
		if (login_tty(child.slave)) _exit(1);
	}
	shared_sem_after_fork();
	PyOS_AfterFork_Child();
	PyThreadState *thread = _PyThreadState_GET();
	_PyInterpreterFrame *frame = thread->current_frame;
	_PyFrame_SetStackPointer(frame, child.result_slot);
	frame->return_offset = 1 + INLINE_CACHE_ENTRIES_CALL;

	PyObject *result = child.master < 0 ? PyLong_FromLong(0) : Py_BuildValue("ii", 0, -1);
	int finished = 0;
	for (; frame->owner != FRAME_OWNED_BY_CSTACK; frame = thread->current_frame) {
		finished = is_main_module(frame);
		int is_generator = frame->owner == FRAME_OWNED_BY_GENERATOR;
		result = resume(thread, frame, result);
		/* Its caller's next step depends on whether it yielded, which only the lost C call knew. */
		if (result && is_generator) break;
	}
	if (result && !finished && thread->current_frame->previous)
		PyErr_SetString(PyExc_RuntimeError,
				"in this sandbox the child of os.fork() cannot return to C code or leave a generator: "
				"end it with os._exit(), or use multiprocessing");
	thread->current_frame = NULL;
	int failed = PyErr_Occurred() != NULL;
	if (failed) PyErr_Print();
	Py_Exit(failed);
}

static pid_t fork_with(int master, int slave)
{
	long pid = __shim_fork_into(run_child, &(struct child){PyThread_tss_get(&result_slot), master, slave});
	if (pid < 0) errno = -pid;
	return pid < 0 ? -1 : pid;
}

pid_t __wrap_fork(void)
{
	return fork_with(-1, -1);
}

pid_t __wrap_forkpty(int *master, char *name, const struct termios *settings, const struct winsize *size)
{
	int slave;
	if (openpty(master, &slave, name, settings, size)) return -1;
	pid_t pid = fork_with(*master, slave);
	int error = errno;
	close(slave);
	if (pid < 0) close(*master);
	errno = error;
	return pid;
}

/* A call from Python code passes a pointer into the caller's own stack, just above the function. */
static int note_result_slot(const char *name, PyCFunctionFast callee, PyObject *const *args, Py_ssize_t count)
{
	_PyInterpreterFrame *frame = _PyThreadState_GET()->current_frame;
	PyObject **stack = frame && frame->owner != FRAME_OWNED_BY_CSTACK ? _PyFrame_Stackbase(frame) : NULL;
	if (count)
		PyErr_Format(PyExc_TypeError, "posix.%s() takes no arguments (%zd given)", name, count);
	else if (!stack || args < stack + 2 || args > stack + _PyFrame_GetCode(frame)->co_stacksize || args[-1] ||
		 !PyCFunction_Check(args[-2]) || PyCFunction_GET_FUNCTION(args[-2]) != _PyCFunction_CAST(callee))
		PyErr_Format(PyExc_RuntimeError, "in this sandbox %s must be called directly, as os.%s()", name, name);
	else if (PyThread_tss_create(&result_slot) || PyThread_tss_set(&result_slot, (void *)(args - 2)))
		PyErr_NoMemory();
	return !PyErr_Occurred();
}

static PyObject *fork_from_frame(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	return note_result_slot("fork", fork_from_frame, args, count) ? posix_fork(module, NULL) : NULL;
}

static PyObject *forkpty_from_frame(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	return note_result_slot("forkpty", forkpty_from_frame, args, count) ? posix_forkpty(module, NULL) : NULL;
}

/* Returns the function that the method had. */
static PyCFunction replace(PyMethodDef *method, const char *name, PyCFunctionFast replacement)
{
	while (strcmp(method->ml_name, name)) method++;
	PyCFunction original = method->ml_meth;
	method->ml_meth = _PyCFunction_CAST(replacement);
	method->ml_flags = METH_FASTCALL;
	return original;
}

PyObject *__wrap_PyInit_posix(void)
{
	PyModuleDef *definition = (PyModuleDef *)__real_PyInit_posix();
	if (!posix_fork) {
		posix_fork = replace(definition->m_methods, "fork", fork_from_frame);
		posix_forkpty = replace(definition->m_methods, "forkpty", forkpty_from_frame);
	}
	return (PyObject *)definition;
}
