/* sum() adds in a C long, and past 32 bits would go on with Python's integers, many times slower. */
#include "Python/bltinmodule.c"

static int add_to(long long *total, PyObject *item)
{
	if (!PyLong_CheckExact(item) && !PyBool_Check(item)) return 0;
	PyLongObject *number = (PyLongObject *)item;
	int too_large = 0;
	long long sum, value = _PyLong_IsCompact(number) ? _PyLong_CompactValue(number) :
							   PyLong_AsLongLongAndOverflow(item, &too_large);
	if (too_large || __builtin_add_overflow(*total, value, &sum)) return 0;
	*total = sum;
	return 1;
}

static PyObject *add_the_rest(PyObject *module, PyObject *iterator, PyObject *total, PyObject *item)
{
	/* CPython's own refuses to start from text, which some object's __radd__ may have made. */
	do {
		Py_SETREF(total, PyNumber_Add(total, item));
		Py_DECREF(item);
		if (!total) return NULL;
		if (!PyUnicode_Check(total) && !PyBytes_Check(total) && !PyByteArray_Check(total)) {
			Py_SETREF(total, builtin_sum_impl(module, iterator, total));
			return total;
		}
	} while ((item = PyIter_Next(iterator)));
	if (PyErr_Occurred()) Py_CLEAR(total);
	return total;
}

static PyObject *wide_sum(PyObject *module, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords)
{
	long long sum = 0;
	int is_plain = !keywords && (count == 1 || (count == 2 && PyLong_CheckExact(arguments[1]) && add_to(&sum, arguments[1])));
	PyObject *items = is_plain ? arguments[0] : Py_None;
	/* Only where asking the iterator for itself, as CPython's own will, cannot be seen. */
	if (!PyRange_Check(items) && !PyList_CheckExact(items) && !PyTuple_CheckExact(items) &&
	    Py_TYPE(items)->tp_iter != PyObject_SelfIter)
		return builtin_sum(module, arguments, count, keywords);
	PyObject *iterator = PyObject_GetIter(items), *item;
	if (!iterator) return NULL;
	while ((item = PyIter_Next(iterator)) && add_to(&sum, item)) Py_DECREF(item);
	PyObject *total = PyErr_Occurred() ? NULL : PyLong_FromLongLong(sum);
	if (total && item) total = add_the_rest(module, iterator, total, item);
	else Py_XDECREF(item);
	Py_DECREF(iterator);
	return total;
}

void use_wide_sum(void)
{
	for (PyMethodDef *method = builtin_methods; method->ml_name; method++)
		if (!strcmp(method->ml_name, "sum")) method->ml_meth = _PyCFunction_CAST(wide_sum);
}
