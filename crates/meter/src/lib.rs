//! Makes WebAssembly modules count their work, and verifies that they do.
