/* _fumehood_native: what the snapshot's Python code cannot do, or must do without a frame of its own. */
#include "guest.h"

#include "fumehood.h"
#include "pycore_object.h"

/* (media type, data, length). The host's side is in src/backend/wasm. */
#define HOST_DISPLAY 1012

/* Stands in for importlib's _find_and_load; being C, it adds no line to a failed import's traceback. */
static PyObject *find_and_load(PyObject *parts, PyObject *const *args, Py_ssize_t count)
{
	PyObject *hidden = PyTuple_GET_ITEM(parts, 0), *reveal = PyTuple_GET_ITEM(parts, 1);
	int is_hidden = count ? PyDict_Contains(hidden, args[0]) : 0;
	if (is_hidden < 0) return NULL;
	if (is_hidden) {
		PyObject *module = PyObject_CallOneArg(reveal, args[0]);
		if (module != Py_None) return module;
	}
	return PyObject_Vectorcall(PyTuple_GET_ITEM(parts, 2), args, count, NULL);
}

static PyObject *revealing_importer(PyObject *module, PyObject *parts)
{
	static PyMethodDef definition = {"_find_and_load", _PyCFunction_CAST(find_and_load), METH_FASTCALL};
	PyObject *hidden, *reveal, *fallback;
	if (!PyArg_ParseTuple(parts, "O!OO", &PyDict_Type, &hidden, &reveal, &fallback)) return NULL;
	return PyCFunction_New(&definition, parts);
}

/* An immortal object's count is never written, so using it does not copy its page of the snapshot. */
static PyObject *make_immortal(PyObject *module, PyObject *object)
{
	if (PyUnicode_CheckExact(object) && PyUnicode_CHECK_INTERNED(object) == SSTATE_INTERNED_MORTAL)
		_PyUnicode_InternImmortal(_PyInterpreterState_GET(), &object);
	else
		object->ob_refcnt = _Py_IMMORTAL_REFCNT;
	Py_RETURN_NONE;
}

static int has_base_in(PyTypeObject *type, PyObject *classes)
{
	for (; type; type = type->tp_base)
		for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(classes); i++)
			if (PyTuple_GET_ITEM(classes, i) == (PyObject *)type) return 1;
	return 0;
}

/* The program's objects whose class is or derives from one of `classes`. Unlike gc.get_objects(), this needs no
 * memory for all the others. */
static PyObject *instances_of(PyObject *module, PyObject *classes)
{
	if (!PyTuple_Check(classes)) return PyErr_Format(PyExc_TypeError, "expected a tuple of classes");
	PyObject *found = PyList_New(0);
	for (int age = NUM_GENERATIONS - 1; found && age >= 0; age--) {
		PyGC_Head *head = &_PyInterpreterState_GET()->gc.generations[age].head;
		for (PyGC_Head *link = _PyGCHead_NEXT(head); found && link != head; link = _PyGCHead_NEXT(link)) {
			PyObject *object = _Py_FROM_GC(link);
			if (has_base_in(Py_TYPE(object), classes) && PyList_Append(found, object)) Py_CLEAR(found);
		}
	}
	return found;
}

static PyObject *has_old_objects(PyObject *module, PyObject *unused)
{
	PyGC_Head *head = &_PyInterpreterState_GET()->gc.generations[NUM_GENERATIONS - 1].head;
	return PyBool_FromLong(_PyGCHead_NEXT(head) != head);
}

/* A call about a host tool. Other threads and signal handlers run while it waits. */
static PyObject *call_host(PyObject *module, PyObject *args)
{
	long number, ticket, result;
	Py_buffer buffer;
	if (!PyArg_ParseTuple(args, "llw*", &number, &ticket, &buffer)) return NULL;
	do {
		Py_BEGIN_ALLOW_THREADS
		result = syscall(number, ticket, buffer.buf, buffer.len);
		Py_END_ALLOW_THREADS
	} while (result < 0 && errno == EINTR && !PyErr_CheckSignals());
	if (result < 0 && !PyErr_Occurred()) PyErr_SetFromErrno(PyExc_OSError);
	PyBuffer_Release(&buffer);
	return result < 0 ? NULL : PyLong_FromLong(result);
}

static PyObject *send_artifact(PyObject *module, PyObject *args)
{
	const char *type, *data;
	Py_ssize_t length;
	if (!PyArg_ParseTuple(args, "sy#", &type, &data, &length)) return NULL;
	__host_call(HOST_DISPLAY, (long)type, (long)data, length, 0, 0, 0);
	Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
	{"send_artifact", send_artifact, METH_VARARGS},
	{"call_host", call_host, METH_VARARGS},
	{"revealing_importer", revealing_importer, METH_VARARGS},
	{"instances_of", instances_of, METH_O},
	{"has_old_objects", has_old_objects, METH_NOARGS},
	{"make_immortal", make_immortal, METH_O},
	{NULL},
};

PyObject *PyInit__fumehood_native(void)
{
	static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_fumehood_native", .m_methods = methods};
	return PyModuleDef_Init(&definition);
}
