/* _fumehood_kdf: the inner loops of PBKDF2 (RFC 8018) and scrypt (RFC 7914). The rest is in _hashlib.py. */
#include "Python.h"

#include "internal/Hacl_Hash_SHA1.h"
#include "internal/Hacl_Hash_SHA2.h"

#define MAX_BLOCK 128
#define SALSA_WORDS 16

typedef union {
	uint32_t narrow[8];
	uint64_t wide[8];
} State;

static void sha1_blocks(uint32_t length, uint8_t *bytes, uint32_t *state)
{
	Hacl_Hash_SHA1_update_multi(state, bytes, length / 64);
}

static const struct hash {
	const char *name;
	Py_ssize_t block, digest;
	void (*start)(void *state);
	void (*absorb)(uint32_t length, uint8_t *bytes, void *state);
	void (*finish)(void *state, uint8_t *digest);
} hashes[] = {
	{"sha1", 64, 20, (void *)Hacl_Hash_SHA1_init, (void *)sha1_blocks, (void *)Hacl_Hash_SHA1_finish},
	{"sha256", 64, 32, (void *)Hacl_Hash_SHA2_sha256_init, (void *)Hacl_Hash_SHA2_sha256_update_nblocks,
	 (void *)Hacl_Hash_SHA2_sha256_finish},
	{"sha512", 128, 64, (void *)Hacl_Hash_SHA2_sha512_init, (void *)Hacl_Hash_SHA2_sha512_update_nblocks,
	 (void *)Hacl_Hash_SHA2_sha512_finish},
};

static void iterate(const struct hash *hash, const uint8_t *pads[2], uint8_t *sum, int rounds)
{
	State keyed[2];
	for (int side = 0; side < 2; side++) {
		hash->start(&keyed[side]);
		hash->absorb(hash->block, (uint8_t *)pads[side], &keyed[side]);
	}
	/* Every message is one digest after the pad, so its last block keeps the same padding. */
	uint8_t block[MAX_BLOCK] = {0};
	memcpy(block, sum, hash->digest);
	block[hash->digest] = 0x80;
	store16_be(block + hash->block - 2, (hash->block + hash->digest) * 8);
	while (rounds-- > 0) {
		for (int side = 0; side < 2; side++) {
			State state = keyed[side];
			hash->absorb(hash->block, block, &state);
			hash->finish(&state, block);
		}
		for (int i = 0; i < hash->digest; i++) sum[i] ^= block[i];
	}
}

static PyObject *pbkdf2_rounds(PyObject *module, PyObject *args)
{
	const char *name;
	const uint8_t *pads[2], *first;
	Py_ssize_t inner_size, outer_size, size;
	int rounds;
	if (!PyArg_ParseTuple(args, "sy#y#y#i", &name, &pads[0], &inner_size, &pads[1], &outer_size, &first, &size, &rounds))
		return NULL;
	for (const struct hash *hash = hashes; hash < hashes + Py_ARRAY_LENGTH(hashes); hash++) {
		if (strcmp(name, hash->name) || inner_size != hash->block || outer_size != hash->block || size != hash->digest)
			continue;
		uint8_t sum[MAX_BLOCK];
		memcpy(sum, first, size);
		Py_BEGIN_ALLOW_THREADS
		iterate(hash, pads, sum, rounds);
		Py_END_ALLOW_THREADS
		return PyBytes_FromStringAndSize((char *)sum, size);
	}
	Py_RETURN_NONE;
}

#define MIX(to, a, b, bits) x[to] ^= __builtin_rotateleft32(x[a] + x[b], bits)
#define QUARTER(a, b, c, d) MIX(b, a, d, 7), MIX(c, b, a, 9), MIX(d, c, b, 13), MIX(a, d, c, 18)

/* Salsa20/8 of the exclusive or of two blocks. */
static void salsa(uint32_t *out, const uint32_t *first, const uint32_t *second)
{
	uint32_t x[SALSA_WORDS];
#pragma unroll
	for (int i = 0; i < SALSA_WORDS; i++) out[i] = x[i] = first[i] ^ second[i];
	for (int round = 0; round < 8; round += 2) {
		QUARTER(0, 4, 8, 12), QUARTER(5, 9, 13, 1), QUARTER(10, 14, 2, 6), QUARTER(15, 3, 7, 11);
		QUARTER(0, 1, 2, 3), QUARTER(5, 6, 7, 4), QUARTER(10, 11, 8, 9), QUARTER(15, 12, 13, 14);
	}
#pragma unroll
	for (int i = 0; i < SALSA_WORDS; i++) out[i] += x[i];
}

static void mix_block(uint32_t *out, const uint32_t *in, size_t words)
{
	const uint32_t *last = in + words - SALSA_WORDS;
	for (size_t i = 0; i < words / SALSA_WORDS; i++) {
		uint32_t *next = out + i / 2 * SALSA_WORDS + i % 2 * words / 2;
		salsa(next, last, in + i * SALSA_WORDS);
		last = next;
	}
}

/* The table has room for two blocks more than `cost`. */
static uint32_t *mix_with_table(uint32_t *table, size_t words, size_t cost)
{
	for (size_t i = 0; i < cost; i++) mix_block(table + (i + 1) * words, table + i * words, words);
	uint32_t *block = table + cost * words, *spare = block + words;
	for (size_t i = 0; i < cost; i++) {
		const uint32_t *earlier = table + (block[words - SALSA_WORDS] & (cost - 1)) * words;
		for (size_t word = 0; word < words; word++) spare[word] = block[word] ^ earlier[word];
		mix_block(block, spare, words);
	}
	return block;
}

static PyObject *scrypt_mix(PyObject *module, PyObject *args)
{
	const char *block;
	Py_ssize_t size, cost;
	if (!PyArg_ParseTuple(args, "y#n", &block, &size, &cost)) return NULL;
	if (!size || size % MAX_BLOCK || cost < 1) return PyErr_Format(PyExc_ValueError, "not a block and a cost of scrypt");
	uint32_t *table = cost < PY_SSIZE_T_MAX / size - 2 ? PyMem_RawMalloc((cost + 2) * size) : NULL, *mixed;
	if (!table) return PyErr_NoMemory();
	memcpy(table, block, size);
	Py_BEGIN_ALLOW_THREADS
	mixed = mix_with_table(table, size / sizeof *table, cost);
	Py_END_ALLOW_THREADS
	PyObject *result = PyBytes_FromStringAndSize((char *)mixed, size);
	PyMem_RawFree(table);
	return result;
}

PyObject *PyInit__fumehood_kdf(void)
{
	static PyMethodDef methods[] = {
		{"pbkdf2_rounds", pbkdf2_rounds, METH_VARARGS},
		{"scrypt_mix", scrypt_mix, METH_VARARGS},
		{NULL},
	};
	static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_fumehood_kdf", .m_methods = methods};
	return PyModuleDef_Init(&definition);
}
