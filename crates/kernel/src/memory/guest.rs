//! A guest's linear memory, where every address and length is the guest's to choose.

use std::{marker::PhantomData, ops::Range};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Errno, abi::file::PATH_MAX};

/// Where a guest says that a `T` is in its memory.
pub struct Pointer<T>(u64, PhantomData<fn() -> T>);

/// Where a guest says that some bytes are.
pub type Address = Pointer<u8>;

impl<T> Clone for Pointer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Pointer<T> {}

impl<T> Pointer<T> {
    /// The null pointer.
    pub const NULL: Self = Self::new(0);

    /// A pointer to `address`.
    pub const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The address.
    pub fn get(self) -> u64 {
        self.0
    }

    /// Whether it is null.
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The `index`th element of the array that begins here.
    pub fn at(self, index: usize) -> Self {
        let distance = (index as u64).saturating_mul(size_of::<T>() as u64);
        Self::new(self.0.saturating_add(distance))
    }

    /// The same address, as that of another type.
    pub fn cast<U>(self) -> Pointer<U> {
        Pointer::new(self.0)
    }
}

/// Checked access to a guest's memory. Whatever lies outside it gives `EFAULT`.
pub struct Memory<'a>(&'a mut [u8]);

impl<'a> Memory<'a> {
    /// Access to `bytes`, of which the first has the address 0.
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self(bytes)
    }

    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn reborrow(&mut self) -> Memory<'_> {
        Memory(self.0)
    }

    fn range(&self, at: Address, length: usize) -> Result<Range<usize>, Errno> {
        // Address 0 is ordinary memory in WebAssembly, but a null pointer to C.
        if at.is_null() && length > 0 {
            return Err(Errno::FAULT);
        }
        let start = usize::try_from(at.0).map_err(|_| Errno::FAULT)?;
        let end = start.checked_add(length).filter(|&end| end <= self.0.len());
        Ok(start..end.ok_or(Errno::FAULT)?)
    }

    /// The `length` bytes at an address.
    pub fn bytes(&mut self, at: Address, length: usize) -> Result<&mut [u8], Errno> {
        let range = self.range(at, length)?;
        Ok(&mut self.0[range])
    }

    /// Copies `bytes` to an address.
    pub fn put(&mut self, at: Address, bytes: &[u8]) -> Result<(), Errno> {
        self.bytes(at, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    /// The value at a pointer.
    pub fn read<T: FromBytes>(&self, at: Pointer<T>) -> Result<T, Errno> {
        let range = self.range(at.cast(), size_of::<T>())?;
        T::read_from_bytes(&self.0[range]).map_err(|_| Errno::FAULT)
    }

    /// The value at a pointer that may be null.
    pub fn read_optional<T: FromBytes>(&self, at: Pointer<T>) -> Result<Option<T>, Errno> {
        (!at.is_null()).then(|| self.read(at)).transpose()
    }

    /// Stores a value at a pointer.
    pub fn write<T: IntoBytes + Immutable>(
        &mut self,
        at: Pointer<T>,
        value: T,
    ) -> Result<(), Errno> {
        self.put(at.cast(), value.as_bytes())
    }

    /// Stores a value at a pointer, unless that is null.
    pub fn write_optional<T: IntoBytes + Immutable>(
        &mut self,
        at: Pointer<T>,
        value: T,
    ) -> Result<(), Errno> {
        if at.is_null() {
            Ok(())
        } else {
            self.write(at, value)
        }
    }

    /// A C string of fewer than `limit` bytes. A longer one gives `ENAMETOOLONG`.
    pub fn string(&self, at: Address, limit: usize) -> Result<Vec<u8>, Errno> {
        let rest = &self.0[self.range(at, 1)?.start..];
        match rest.iter().take(limit).position(|&byte| byte == 0) {
            Some(length) => Ok(rest[..length].to_vec()),
            None if rest.len() < limit => Err(Errno::FAULT),
            None => Err(Errno::NAMETOOLONG),
        }
    }

    /// A C string that is no longer than a path may be.
    pub fn path(&self, at: Address) -> Result<Vec<u8>, Errno> {
        self.string(at, PATH_MAX)
    }
}
