//! `long` and pointers have 64 bits. Expected outputs are those of CPython 3.13 and the GNU tools on x86-64 Linux.

use super::{bash_prints, python_prints};

#[tokio::test]
async fn sizes_and_indexes_have_64_bits() {
    let code = "
        import array, bisect, itertools, random, struct, sys
        print(sys.maxsize == 2**63 - 1, len(range(10**12)), bisect.bisect(range(10**12), 5 * 10**11))
        print(struct.calcsize('l'), struct.calcsize('P'), array.array('l', [2**40])[0])
        print(list(itertools.islice('abc', 2**40)), 0 <= random.sample(range(10**10), 1)[0] < 10**10)
        try:
            bytearray(2**32 + 1)
        except MemoryError:
            print('too large')
    ";
    let expected = "
        True 1000000000000 500000000001
        8 8 1099511627776
        ['a', 'b', 'c'] True
        too large
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn hashes_and_the_order_of_sets_are_those_of_linux() {
    let code = "
        import random
        print(hash(0.1), hash(2**61), hash((1, 2)), hash(frozenset({1, 2})))
        print({0.1, 2.5, 1e20, 2**40 + 3, -7.25})
        print({(x, y) for x in range(3) for y in range(2)})
        print(random.Random(1.5).random())
    ";
    let expected = "
        230584300921369408 1 -3550055125485641917 -1826646154956904602
        {0.1, 2.5, 1099511627779, -7.25, 1e+20}
        {(0, 1), (2, 1), (0, 0), (1, 1), (2, 0), (1, 0)}
        0.551763726942059
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn ctypes_calls_its_helpers_with_their_own_types() {
    let code = "
        from ctypes import *
        text = create_string_buffer(6)
        memset(text, ord('x'), 5)
        memmove(text, b'ab', 2)
        print(string_at(text), string_at(text, 1), wstring_at(create_unicode_buffer('wide')))
        print(sizeof(c_long), cast(text, c_char_p).value, CFUNCTYPE(c_long, c_long)(lambda n: n * 2)(2**40))
    ";
    python_prints(code, "b'abxxx' b'a' wide\n8 b'abxxx' 2199023255552\n").await;
}

#[tokio::test]
async fn variadic_numbers_are_read_at_the_width_that_they_were_passed() {
    let code = "
        import itertools, types, warnings
        warnings.simplefilter('ignore')
        spent = itertools.islice('a', 1)
        list(spent)
        print(spent.__reduce__()[1][1], spent.__reduce__()[2])
        def plain(): pass
        closed = (lambda x: lambda: x)(1).__code__
        for fault in (
            lambda: setattr(plain, '__code__', closed),
            lambda: types.FunctionType(closed, {}, closure=()),
            lambda: memoryview(b'ab')[0, 0],
        ):
            try:
                fault()
            except (TypeError, ValueError) as error:
                print(error)
    ";
    let expected = "
        0 0
        plain() requires a code object with 0 free vars, not 1
        <lambda> requires closure of length 1, not 0
        cannot index 1-dimension view with 2-element tuple
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn the_tools_take_sizes_past_32_bits() {
    let code = "
        shuf -i 5000000000-5000000000
        printf 'b\\na\\n' | sort -S 8G
        echo abc | cut -c 2-5000000000
    ";
    bash_prints(code, "5000000000\na\nb\nbc\n").await;
}
