//! Compiles fumehood's WebAssembly guests and schedules them under wasmtime.
