/* The low half of a tuple's hash on a 64-bit machine. A set of coordinates is then in the same order as
 * there, which shows in what a program prints and in how it breaks ties. */
#include "guest.h"

/* xxHash's primes. */
#define PRIME_1 11400714785074694791ULL
#define PRIME_2 14029467366897019727ULL
#define PRIME_5 2870177450012600261ULL
#define LENGTH_MASK (PRIME_5 ^ 3527539)

Py_hash_t wide_tuple_hash(PyObject *tuple)
{
	uint64_t sum = PRIME_5;
	for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
		int64_t item = PyObject_Hash(PyTuple_GET_ITEM(tuple, i));
		if (item == -1) return -1;
		sum = __builtin_rotateleft64(sum + item * PRIME_2, 31) * PRIME_1;
	}
	Py_hash_t hash = sum + (PyTuple_GET_SIZE(tuple) ^ LENGTH_MASK);
	return hash == -1 ? -2 : hash;
}
