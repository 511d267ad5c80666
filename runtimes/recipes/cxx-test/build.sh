#!/usr/bin/env bash
# A C++ program for the test suite. It is in no bundle that users get.
# needs: toolchain musl shim libcxx
# files: recipes/cxx-test/exceptions.cpp
# guest: tests 40

wasm-c++ -std=c++17 -O2 -Wall -Werror -c "$RUNTIMES/recipes/cxx-test/exceptions.cpp"
wasm-link cxx-test 256 c++ exceptions.o
