/* Frees numbers, which are most of what dies, without an indirect call. */
#define _Py_Dealloc general_dealloc
#include "Objects/object.c"
#undef _Py_Dealloc

Py_NO_INLINE void _Py_Dealloc(PyObject *object)
{
	if (!_PyRuntime.ref_tracer.tracer_func) {
		if (PyFloat_CheckExact(object)) return _PyFloat_ExactDealloc(object);
		if (PyLong_CheckExact(object)) return PyObject_Free(object);
	}
	general_dealloc(object);
}
