# Where CPython's types are slightly wrong, which is harmless on other machines and not in WebAssembly.

# The collector calls this function as one that returns an int, and a call of another type traps.
/^static void$/{
    N
    s/void\(\nmethodcaller_clear\)/int\1/
}
/methodcaller_clear(methodcallerobject/,/^}/s/^}/return 0; }/

# A variadic int takes four bytes and a Py_ssize_t eight, so a format must name the one that is passed.
s/"O(Nn)n", Py_TYPE(lz), empty_it/"O(Ni)i", Py_TYPE(lz), empty_it/
s/^\( *\)" not %zd",$/\1" not %d",/
s/requires closure of length %zd/requires closure of length %d/
s/cannot index %zd-dimension/cannot index %d-dimension/
s/actual %d, expected at least %d/actual %zd, expected at least %zd/
