//! File types and the owner's permissions.

constants! { u32:
    TYPE = 0o170_000, FIFO = 0o010_000, DEVICE = 0o020_000, DIRECTORY = 0o040_000, FILE = 0o100_000,
    LINK = 0o120_000, SOCKET = 0o140_000, READ = 0o400, WRITE = 0o200, EXECUTE = 0o100,
}
