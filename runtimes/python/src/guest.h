/* Shared by the files that turn CPython's library into our python command. */
#ifndef GUEST_H
#define GUEST_H

#define Py_BUILD_CORE
#include "Python.h"

/* The module _fumehood.snapshot; NULL in an interpreter that did not start from the snapshot. */
extern PyObject *snapshot_module;

_Noreturn void make_snapshot(void);

/* Set aside the memory that the end of a process needs, however little the program has left. */
void reserve_for_finish(void);

/* Serve the blocks of a stateful session. */
_Noreturn void run_notebook(void);

/* Adapt the snapshot to this process. Returns 0 if it cannot honour the options or the environment. */
int resume_snapshot(int argc, char **argv);

/* In ../core. */
void fill_gaps(void);

PyObject *PyInit__fumehood_native(void);
PyObject *PyInit__fumehood_kdf(void);
PyObject *PyInit__ctypes(void);
PyObject *PyInit__multiprocessing(void);
PyObject *PyInit__posixsubprocess(void);

#endif
