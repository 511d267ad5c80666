//! The parts of Python's library that rest on glibc, OpenSSL or libffi elsewhere.

use fumehood::Status;

use super::{Sandbox, python_prints};

/// The first and last values are from RFC 6070 and RFC 7914; the others are OpenSSL's.
#[tokio::test]
async fn hashlib_derives_keys() {
    let code = "
        import hashlib, hmac
        print(hashlib.pbkdf2_hmac('sha1', b'password', b'salt', 4096).hex())
        for name in 'SHA-256', 'sha512', 'md5':
            print(hashlib.pbkdf2_hmac(name, b'p' * 200, b's', 50, 70)[-8:].hex())
        print(hmac.digest(b'key', b'text', 'SHA256')[:8].hex())
        print(hashlib.scrypt(b'password', salt=b'NaCl', n=1024, r=8, p=16)[:16].hex())
    ";
    let expected = "
        4b007901b765489abead49d926f721d065a429c1
        a0e2cbb7867b5755
        ef6f97d54cf4bda2
        3787765c31837686
        6afa9046a9579cad
        fdbabe1c9d3472007856e7190d01e9fe
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn hashlib_has_the_hashes_of_openssl() {
    let code = "
        import hashlib
        for name in 'ripemd160', 'sm3', 'sha512_224', 'SHA512-256':
            print(hashlib.new(name, b'abc' * 50).hexdigest()[:16])
    ";
    let expected = "a7da4f56b8ab0dbb\n3d35964cba91f5e5\n996d52517592f676\n23d979473957b037\n";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn a_set_of_coordinates_has_the_order_of_a_64_bit_machine() {
    let code = "print(set([(1, 2), (3, 4), (0, 1), (2, 2), (-1, 5)]))";
    python_prints(code, "{(0, 1), (1, 2), (3, 4), (2, 2), (-1, 5)}\n").await;
}

#[tokio::test]
async fn ctypes_lays_out_data_and_refuses_native_code() {
    let code = "
        from ctypes import *
        class Header(Structure):
            _fields_ = [('tag', c_char), ('size', c_int32), ('scale', c_double)]
        print(sizeof(Header), string_at(byref(Header(b'x', 258)), 6), c_int32(2**31).value)
        print(hex(cast(pointer(c_float(1)), POINTER(c_uint32))[0]), CFUNCTYPE(c_double, c_int)(lambda n: n / 2)(3))
        try:
            CDLL('libc.so.6')
        except OSError as error:
            print('Docker or Azure' in str(error))
    ";
    let expected = r"
        16 b'x\x00\x00\x00\x02\x01' -2147483648
        0x3f800000 1.5
        True
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn times_and_messages_read_as_with_glibc() {
    let code = "
        import datetime, locale, os, signal
        print(datetime.datetime(2021, 1, 3, 5, 7).strftime('%-d %^a|%k|%l %P|%_m|%5j|%G-%V|%s|%Q é'))
        print(os.strerror(5), os.strerror(12), os.strerror(999), signal.strsignal(8), sep='|')
        try:
            locale.setlocale(locale.LC_ALL, 'de_DE.UTF-8')
        except locale.Error as error:
            print(error)
    ";
    let expected = "
        3 SUN| 5| 5 am| 1|00003|2020-53|1609650420|%Q é
        Input/output error|Cannot allocate memory|Unknown error 999|Floating point exception
        unsupported locale setting
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn network_modules_import_and_tls_refuses_to_encrypt() {
    let code = "
        import http.client, socket, ssl, urllib.request
        context = ssl.create_default_context()
        urllib.request.build_opener(urllib.request.HTTPSHandler(context=context))
        try:
            context.wrap_socket(socket.socketpair()[0], server_hostname='localhost')
        except ssl.SSLError as error:
            print('no TLS' in str(error))
    ";
    python_prints(code, "True\n").await;
}

#[tokio::test]
async fn sqlite_has_json_full_text_search_math_and_wal() {
    let code = r#"
        import sqlite3
        first, second = sqlite3.connect("a.db", autocommit=True), sqlite3.connect("a.db")
        print(*first.execute("pragma journal_mode=wal").fetchone())
        first.executescript("create virtual table t using fts5(body); insert into t values ('red fox')")
        print(second.execute("select body, '[4]' ->> 0, sqrt(9) from t where t match 'fox'").fetchall())
    "#;
    python_prints(code, "wal\n[('red fox', 4, 3.0)]\n").await;
}

/// Importing must also raise no violation, whatever a module looks for as it loads.
#[tokio::test]
async fn the_list_of_missing_modules_is_exact() {
    let code = "
        import importlib, sys
        missing = []
        for name in sorted(sys.stdlib_module_names - {'antigravity', 'this', 'msvcrt', 'nt', 'winreg', 'winsound'}):
            try:
                name.startswith('_') or importlib.import_module(name)
            except ImportError:
                missing.append(name)
        print(*missing)
        print(*open('/usr/share/fumehood/missing-modules').read().split())
    ";
    let outcome = Sandbox::new().python(code).await;
    assert_eq!(outcome.status, Status::Exited, "{}", outcome.output);
    let (found, listed) = outcome.stdout.trim_end().split_once('\n').unwrap();
    assert!(found.contains("tkinter"), "{found}");
    assert_eq!(found, listed);
}

#[tokio::test]
async fn a_cold_interpreter_has_the_same_additions() {
    let code = r#"
        import subprocess, sys
        child = """
        import ctypes, hashlib, multiprocessing, ssl
        with multiprocessing.Pool(1) as pool:
            print(pool.apply(hashlib.pbkdf2_hmac, ("sha1", b"password", b"salt", 2, 4)).hex())
        """
        subprocess.run([sys.executable, "-I", "-c", child], check=True)
    "#;
    python_prints(code, "ea6c014d\n").await;
}

#[tokio::test]
async fn sum_is_exact_past_32_and_64_bits_and_with_any_mixture() {
    python_prints(
        "
        class Word:
            def __radd__(self, other): return f'{other}w'
        print(sum(range(10**6)), sum([2**62, 2**62, 2**70, True]), sum(iter([])), sum([2**40, 0.5, 1]))
        print(sum([0.1] * 10), sum([1, Word(), 'x']), sum([[1], [2]], []))
        try: sum(1 // n for n in (1, 0))
        except ZeroDivisionError: print('raised')
        ",
        "
        499999500000 1189814992754266079233 0 1099511627777.5
        1.0 1wx [1, 2]
        raised
        ",
    )
    .await;
}

#[tokio::test]
async fn tracemalloc_sees_small_objects_come_and_go() {
    python_prints(
        "
        import tracemalloc
        tracemalloc.start()
        numbers = [n << 10 for n in range(50_000)]
        held = tracemalloc.get_traced_memory()[0]
        del numbers
        print(held > 50_000 * 16, tracemalloc.get_traced_memory()[0] < held / 10)
        ",
        "True True\n",
    )
    .await;
}

#[tokio::test]
async fn last_digits_are_those_of_glibc() {
    python_prints(
        "from math import *; print(sin(18), cos(pi / 2), tan(pi / 4), sin(1e22), sin(-0.0), log10(40), log10(1000))",
        "-0.750987246771676 6.123233995736766e-17 0.9999999999999999 -0.8522008497671888 -0.0 1.6020599913279625 3.0\n",
    )
    .await;
}

#[tokio::test]
async fn random_draws_from_a_range_longer_than_a_pointer_counts() {
    python_prints(
        "import random; random.seed(1); print(random.sample(range(10**10), 2), random.choice(range(10**9, 10**10)))",
        "[9167024629, 3280387012] 2095513148\n",
    )
    .await;
}

#[tokio::test]
async fn a_method_caller_in_a_cycle_is_collected() {
    let code = "
        import gc, operator
        argument = []
        caller = operator.methodcaller('append', argument)
        argument.append(caller)
        del argument
        gc.collect()  # Puts the caller ahead of the list, so that it is the one to be cleared.
        del caller
        print(gc.collect() > 0)
    ";
    python_prints(code, "True\n").await;
}
