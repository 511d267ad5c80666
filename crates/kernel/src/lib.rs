//! The Linux-like kernel that serves fumehood's WebAssembly guests.
