//! WASI preview 1, call by call.

use fumehood_kernel::{
    Errno,
    abi::{
        file::{
            AtFlags, F_GETFL, F_SETFL, FileStatus, IOV_MAX, OpenFlags, PATH_MAX, SEEK_CUR,
            SEEK_END, SEEK_SET,
        },
        poll::{PollEvents, PollFd},
        time::Timespec,
    },
    number,
};
use wasmtime_wasi::{
    I32Exit,
    p1::{
        types::{self, *},
        wasi_snapshot_preview1::WasiSnapshotPreview1,
    },
};
use wiggle::{GuestMemory, GuestPtr};

use super::{Wasi, directories::FIRST_PREOPENED, line::Frame, translate};

/// The most that one call moves. A read or a write may always do less than it was asked to.
const MAX_TRANSFER: u32 = 256 << 10;
/// This call cannot pause, so its work must be small.
const MAX_RANDOM_BYTES: u32 = 1 << 20;

type Memory<'a> = GuestMemory<'a>;
type Result<T> = std::result::Result<T, Error>;

fn word(fd: Fd) -> u64 {
    u32::from(fd).into()
}

fn put_path(frame: &mut Frame, memory: &Memory, path: GuestPtr<str>) -> Result<u64> {
    if path.len() as usize >= PATH_MAX {
        return Err(translate::error(Errno::NAMETOOLONG));
    }
    // Names on Linux need not be UTF-8.
    (frame.put_path(&memory.as_cow(path.as_bytes())?)).map_err(translate::error)
}

fn put_bytes(memory: &mut Memory, at: GuestPtr<u8>, bytes: &[u8]) -> Result<Size> {
    let length = bytes.len().try_into()?;
    memory.copy_from_slice(bytes, at.as_array(length))?;
    Ok(length)
}

fn sizes(strings: &[Vec<u8>]) -> Result<(Size, Size)> {
    Ok((
        strings.len().try_into()?,
        strings.iter().map(Vec::len).sum::<usize>().try_into()?,
    ))
}

/// The buffers of a list, cut to what one call moves.
fn buffers(
    list: impl Iterator<Item = Result<(GuestPtr<u8>, Size)>>,
) -> Result<Vec<GuestPtr<[u8]>>> {
    let (mut room, mut buffers) = (MAX_TRANSFER, Vec::new());
    for buffer in list.take(IOV_MAX) {
        let (start, length) = buffer?;
        buffers.push(start.as_array(length.min(room)));
        room -= length.min(room);
    }
    Ok(buffers)
}

impl Wasi {
    async fn call(&self, number: u64, frame: &mut Frame, args: &[u64]) -> Result<u64> {
        (self.line.call(number, frame, args).await).map_err(translate::error)
    }

    fn call_at_once(&self, number: u64, frame: &mut Frame, args: &[u64]) -> Result<u64> {
        (self.line.call_at_once(number, frame, args)).map_err(translate::error)
    }

    /// A call whose arguments are only numbers.
    async fn plain(&self, number: u64, args: &[u64]) -> Result<()> {
        self.call(number, &mut Frame::new(), args).await.map(drop)
    }

    /// A call that takes a directory, a path and a number.
    async fn at(
        &self,
        number: u64,
        memory: &Memory<'_>,
        directory: Fd,
        path: GuestPtr<str>,
        last: u32,
    ) -> Result<()> {
        let mut frame = Frame::new();
        let args = [
            word(directory),
            put_path(&mut frame, memory, path)?,
            last.into(),
        ];
        self.call(number, &mut frame, &args).await.map(drop)
    }

    /// A call that takes two directories, each with a path, and flags.
    async fn between(
        &self,
        number: u64,
        memory: &Memory<'_>,
        ends: [(Fd, GuestPtr<str>); 2],
        flags: AtFlags,
    ) -> Result<()> {
        let (mut frame, [from, to]) = (Frame::new(), ends);
        let (old, new) = (
            put_path(&mut frame, memory, from.1)?,
            put_path(&mut frame, memory, to.1)?,
        );
        (self
            .call(
                number,
                &mut frame,
                &[word(from.0), old, word(to.0), new, flags.bits().into()],
            )
            .await)
            .map(drop)
    }

    async fn read(
        &self,
        number: u64,
        memory: &mut Memory<'_>,
        fd: Fd,
        list: IovecArray,
        offset: u64,
    ) -> Result<Size> {
        let buffers = buffers(
            list.iter()
                .map(|it| Ok(memory.read(it?).map(|it| (it.buf, it.buf_len))?)),
        )?;
        let (mut frame, length) = (
            Frame::new(),
            buffers.iter().map(|it| u64::from(it.len())).sum(),
        );
        let address = frame.reserve(length as usize);
        let count = self
            .call(number, &mut frame, &[word(fd), address, length, offset])
            .await?;
        let mut rest = frame.bytes(address, count);
        for buffer in buffers {
            let part;
            (part, rest) = rest.split_at(rest.len().min(buffer.len() as usize));
            put_bytes(memory, buffer.as_ptr(), part)?;
        }
        Ok(count.try_into()?)
    }

    async fn write(
        &self,
        number: u64,
        memory: &Memory<'_>,
        fd: Fd,
        list: CiovecArray,
        offset: u64,
    ) -> Result<Size> {
        let (mut frame, mut bytes) = (Frame::new(), Vec::new());
        for buffer in buffers(
            list.iter()
                .map(|it| Ok(memory.read(it?).map(|it| (it.buf, it.buf_len))?)),
        )? {
            bytes.extend_from_slice(&memory.as_cow(buffer)?);
        }
        let args = [word(fd), frame.put(&*bytes), bytes.len() as u64, offset];
        Ok(self.call(number, &mut frame, &args).await?.try_into()?)
    }

    async fn status(&self, fd: Fd) -> Result<FileStatus> {
        let mut frame = Frame::new();
        let status = frame.reserve(size_of::<FileStatus>());
        self.call(number::FSTAT, &mut frame, &[word(fd), status])
            .await?;
        frame.read(status).map_err(translate::error)
    }

    /// WASI numbers its four clocks as Linux does.
    fn clock(&self, number: u64, clock: Clockid) -> Result<Timestamp> {
        let mut frame = Frame::new();
        let time = frame.reserve(size_of::<Timespec>());
        self.call_at_once(number, &mut frame, &[u32::from(clock).into(), time])?;
        Ok(translate::timestamp(
            frame.read(time).map_err(translate::error)?,
        ))
    }

    fn put_strings(
        &self,
        memory: &mut Memory,
        strings: &[Vec<u8>],
        mut list: GuestPtr<GuestPtr<u8>>,
        mut text: GuestPtr<u8>,
    ) -> Result<()> {
        self.line.check_not_overdue().map_err(Error::trap)?;
        for string in strings {
            memory.write(list, text)?;
            (list, text) = (list.add(1)?, text.add(put_bytes(memory, text, string)?)?);
        }
        Ok(())
    }

    fn preopened(&self, fd: Fd) -> Result<&[u8]> {
        let index = u32::from(fd).checked_sub(FIRST_PREOPENED);
        Ok(index
            .and_then(|it| self.preopened.get(it as usize))
            .ok_or(types::Errno::Badf)?)
    }

    /// Waits, and gives the events of the subscriptions that are then due.
    async fn wait(&self, subscriptions: &[Subscription]) -> Result<Vec<Event>> {
        let event = |userdata, type_, error, flags| Event {
            userdata,
            error,
            type_,
            fd_readwrite: EventFdReadwrite { nbytes: 1, flags },
        };
        let (mut timers, mut watched, mut list) = (Vec::new(), Vec::new(), Vec::new());
        for Subscription { userdata, u } in subscriptions {
            let (file, kind, wanted) = match u {
                SubscriptionU::Clock(timer) => {
                    let is_absolute = timer
                        .flags
                        .contains(Subclockflags::SUBSCRIPTION_CLOCK_ABSTIME);
                    let now = if is_absolute {
                        self.clock(number::CLOCK_GETTIME, timer.id)?
                    } else {
                        0
                    };
                    timers.push((timer.timeout.saturating_sub(now), *userdata));
                    continue;
                }
                SubscriptionU::FdRead(file) => (file, Eventtype::FdRead, PollEvents::IN),
                SubscriptionU::FdWrite(file) => (file, Eventtype::FdWrite, PollEvents::OUT),
            };
            watched.push((*userdata, kind));
            list.push(PollFd {
                fd: u32::from(file.file_descriptor).cast_signed(),
                wanted: wanted.bits(),
                happened: 0,
            });
        }
        let (mut frame, soonest) = (Frame::new(), timers.iter().map(|&(delay, _)| delay).min());
        let (address, timeout) = (
            frame.put(&*list),
            soonest.map_or(0, |it| frame.put(&translate::timespec(it))),
        );
        if self
            .call(
                number::PPOLL,
                &mut frame,
                &[address, list.len() as u64, timeout],
            )
            .await?
            == 0
        {
            let due = timers.iter().filter(|&&(delay, _)| Some(delay) == soonest);
            return Ok(due
                .map(|&(_, data)| {
                    event(
                        data,
                        Eventtype::Clock,
                        types::Errno::Success,
                        Eventrwflags::empty(),
                    )
                })
                .collect());
        }
        let mut events = Vec::new();
        for (index, (data, kind)) in watched.into_iter().enumerate() {
            let polled: PollFd = (frame.read(address + (index * size_of::<PollFd>()) as u64))
                .map_err(translate::error)?;
            let (happened, mut flags) = (
                PollEvents::from_bits_retain(polled.happened),
                Eventrwflags::empty(),
            );
            flags.set(
                Eventrwflags::FD_READWRITE_HANGUP,
                happened.contains(PollEvents::HUP),
            );
            let error = if happened.contains(PollEvents::NVAL) {
                types::Errno::Badf
            } else {
                types::Errno::Success
            };
            events.extend((!happened.is_empty()).then(|| event(data, kind, error, flags)));
        }
        Ok(events)
    }
}

fn unsupported<T>() -> Result<T> {
    Err(types::Errno::Notsup.into())
}

impl WasiSnapshotPreview1 for Wasi {
    /// Each call bounds its own work.
    fn set_hostcall_fuel(&mut self, _: usize) {}

    fn args_get(
        &mut self,
        memory: &mut Memory,
        list: GuestPtr<GuestPtr<u8>>,
        text: GuestPtr<u8>,
    ) -> Result<()> {
        self.put_strings(memory, &self.arguments, list, text)
    }

    fn args_sizes_get(&mut self, _: &mut Memory) -> Result<(Size, Size)> {
        sizes(&self.arguments)
    }

    fn environ_get(
        &mut self,
        memory: &mut Memory,
        list: GuestPtr<GuestPtr<u8>>,
        text: GuestPtr<u8>,
    ) -> Result<()> {
        self.put_strings(memory, &self.environment, list, text)
    }

    fn environ_sizes_get(&mut self, _: &mut Memory) -> Result<(Size, Size)> {
        sizes(&self.environment)
    }

    fn clock_res_get(&mut self, _: &mut Memory, clock: Clockid) -> Result<Timestamp> {
        self.clock(number::CLOCK_GETRES, clock)
    }

    fn clock_time_get(
        &mut self,
        _: &mut Memory,
        clock: Clockid,
        _: Timestamp,
    ) -> Result<Timestamp> {
        self.clock(number::CLOCK_GETTIME, clock)
    }

    async fn fd_advise(
        &mut self,
        _: &mut Memory<'_>,
        fd: Fd,
        _: Filesize,
        _: Filesize,
        _: Advice,
    ) -> Result<()> {
        self.plain(number::FADVISE64, &[word(fd)]).await
    }

    fn fd_allocate(
        &mut self,
        _: &mut Memory,
        fd: Fd,
        offset: Filesize,
        length: Filesize,
    ) -> Result<()> {
        (self.call_at_once(
            number::FALLOCATE,
            &mut Frame::new(),
            &[word(fd), 0, offset, length],
        ))
        .map(drop)
    }

    async fn fd_close(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<()> {
        self.listings.remove(&fd.into());
        self.plain(number::CLOSE, &[word(fd)]).await
    }

    async fn fd_datasync(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<()> {
        self.plain(number::FDATASYNC, &[word(fd)]).await
    }

    async fn fd_fdstat_get(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<Fdstat> {
        let flags = self
            .call(
                number::FCNTL,
                &mut Frame::new(),
                &[word(fd), F_GETFL.into()],
            )
            .await?;
        Ok(translate::descriptor_status(
            &self.status(fd).await?,
            OpenFlags::from_bits_retain(flags as u32),
        ))
    }

    fn fd_fdstat_set_flags(&mut self, _: &mut Memory, fd: Fd, flags: Fdflags) -> Result<()> {
        let args = [
            word(fd),
            F_SETFL.into(),
            translate::status_flags(flags).bits().into(),
        ];
        self.call_at_once(number::FCNTL, &mut Frame::new(), &args)
            .map(drop)
    }

    fn fd_fdstat_set_rights(&mut self, _: &mut Memory, _: Fd, _: Rights, _: Rights) -> Result<()> {
        unsupported()
    }

    async fn fd_filestat_get(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<Filestat> {
        Ok(translate::file_status(&self.status(fd).await?))
    }

    async fn fd_filestat_set_size(
        &mut self,
        _: &mut Memory<'_>,
        fd: Fd,
        size: Filesize,
    ) -> Result<()> {
        self.plain(number::FTRUNCATE, &[word(fd), size]).await
    }

    async fn fd_filestat_set_times(
        &mut self,
        _: &mut Memory<'_>,
        fd: Fd,
        accessed: Timestamp,
        modified: Timestamp,
        flags: Fstflags,
    ) -> Result<()> {
        let mut frame = Frame::new();
        let args = [
            word(fd),
            0,
            frame.put(&translate::times(accessed, modified, flags)),
        ];
        self.call(number::UTIMENSAT, &mut frame, &args)
            .await
            .map(drop)
    }

    async fn fd_read(&mut self, memory: &mut Memory<'_>, fd: Fd, list: IovecArray) -> Result<Size> {
        self.read(number::READ, memory, fd, list, 0).await
    }

    async fn fd_pread(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        list: IovecArray,
        offset: Filesize,
    ) -> Result<Size> {
        self.read(number::PREAD64, memory, fd, list, offset).await
    }

    async fn fd_write(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        list: CiovecArray,
    ) -> Result<Size> {
        self.write(number::WRITE, memory, fd, list, 0).await
    }

    async fn fd_pwrite(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        list: CiovecArray,
        offset: Filesize,
    ) -> Result<Size> {
        self.write(number::PWRITE64, memory, fd, list, offset).await
    }

    fn fd_prestat_get(&mut self, _: &mut Memory, fd: Fd) -> Result<Prestat> {
        let pr_name_len = self.preopened(fd)?.len().try_into()?;
        Ok(Prestat::Dir(PrestatDir { pr_name_len }))
    }

    fn fd_prestat_dir_name(
        &mut self,
        memory: &mut Memory,
        fd: Fd,
        into: GuestPtr<u8>,
        room: Size,
    ) -> Result<()> {
        let name = Some(self.preopened(fd)?).filter(|it| it.len() <= room as usize);
        put_bytes(memory, into, name.ok_or(types::Errno::Nametoolong)?).map(drop)
    }

    async fn fd_renumber(&mut self, memory: &mut Memory<'_>, from: Fd, to: Fd) -> Result<()> {
        self.status(to).await?;
        if word(from) == word(to) {
            return Ok(());
        }
        self.listings.remove(&to.into());
        self.plain(number::DUP3, &[word(from), word(to), 0]).await?;
        self.fd_close(memory, from).await
    }

    async fn fd_seek(
        &mut self,
        _: &mut Memory<'_>,
        fd: Fd,
        distance: Filedelta,
        whence: Whence,
    ) -> Result<Filesize> {
        let whence = match whence {
            Whence::Set => SEEK_SET,
            Whence::Cur => SEEK_CUR,
            Whence::End => SEEK_END,
        };
        (self.call(
            number::LSEEK,
            &mut Frame::new(),
            &[word(fd), distance.cast_unsigned(), whence.into()],
        ))
        .await
    }

    async fn fd_sync(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<()> {
        self.plain(number::FSYNC, &[word(fd)]).await
    }

    fn fd_tell(&mut self, _: &mut Memory, fd: Fd) -> Result<Filesize> {
        self.call_at_once(
            number::LSEEK,
            &mut Frame::new(),
            &[word(fd), 0, SEEK_CUR.into()],
        )
    }

    async fn fd_readdir(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        into: GuestPtr<u8>,
        room: Size,
        first: Dircookie,
    ) -> Result<Size> {
        let listing = match self.listings.remove(&fd.into()).filter(|_| first > 0) {
            Some(listing) => listing,
            None => self.list(word(fd)).await.map_err(translate::error)?,
        };
        let records = listing.records(first, room as usize);
        self.listings.insert(fd.into(), listing);
        put_bytes(memory, into, &records)
    }

    async fn path_create_directory(
        &mut self,
        memory: &mut Memory<'_>,
        directory: Fd,
        path: GuestPtr<str>,
    ) -> Result<()> {
        self.at(number::MKDIRAT, memory, directory, path, 0o777)
            .await
    }

    async fn path_filestat_get(
        &mut self,
        memory: &mut Memory<'_>,
        directory: Fd,
        lookup: Lookupflags,
        path: GuestPtr<str>,
    ) -> Result<Filestat> {
        let mut frame = Frame::new();
        let (path, status) = (
            put_path(&mut frame, memory, path)?,
            frame.reserve(size_of::<FileStatus>()),
        );
        (self.call(
            number::NEWFSTATAT,
            &mut frame,
            &[word(directory), path, status, translate::lookup(lookup)],
        ))
        .await?;
        Ok(translate::file_status(
            &frame.read(status).map_err(translate::error)?,
        ))
    }

    async fn path_filestat_set_times(
        &mut self,
        memory: &mut Memory<'_>,
        directory: Fd,
        lookup: Lookupflags,
        path: GuestPtr<str>,
        accessed: Timestamp,
        modified: Timestamp,
        flags: Fstflags,
    ) -> Result<()> {
        let mut frame = Frame::new();
        let (path, times) = (
            put_path(&mut frame, memory, path)?,
            frame.put(&translate::times(accessed, modified, flags)),
        );
        (self
            .call(
                number::UTIMENSAT,
                &mut frame,
                &[word(directory), path, times, translate::lookup(lookup)],
            )
            .await)
            .map(drop)
    }

    async fn path_link(
        &mut self,
        memory: &mut Memory<'_>,
        from: Fd,
        lookup: Lookupflags,
        old: GuestPtr<str>,
        to: Fd,
        new: GuestPtr<str>,
    ) -> Result<()> {
        let mut flags = AtFlags::empty();
        flags.set(
            AtFlags::SYMLINK_FOLLOW,
            lookup.contains(Lookupflags::SYMLINK_FOLLOW),
        );
        self.between(number::LINKAT, memory, [(from, old), (to, new)], flags)
            .await
    }

    async fn path_open(
        &mut self,
        memory: &mut Memory<'_>,
        directory: Fd,
        lookup: Lookupflags,
        path: GuestPtr<str>,
        how: Oflags,
        rights: Rights,
        _: Rights,
        status: Fdflags,
    ) -> Result<Fd> {
        let (mut frame, flags) = (
            Frame::new(),
            translate::open_flags(lookup, how, rights, status),
        );
        let args = [
            word(directory),
            put_path(&mut frame, memory, path)?,
            flags.bits().into(),
            0o666,
        ];
        Ok(u32::try_from(self.call(number::OPENAT, &mut frame, &args).await?)?.into())
    }

    async fn path_readlink(
        &mut self,
        memory: &mut Memory<'_>,
        directory: Fd,
        path: GuestPtr<str>,
        into: GuestPtr<u8>,
        room: Size,
    ) -> Result<Size> {
        let mut frame = Frame::new();
        let (path, target) = (put_path(&mut frame, memory, path)?, frame.reserve(PATH_MAX));
        let length = (self.call(
            number::READLINKAT,
            &mut frame,
            &[word(directory), path, target, PATH_MAX as u64],
        ))
        .await?;
        put_bytes(memory, into, frame.bytes(target, length.min(room.into())))
    }

    async fn path_remove_directory(
        &mut self,
        memory: &mut Memory<'_>,
        directory: Fd,
        path: GuestPtr<str>,
    ) -> Result<()> {
        (self.at(
            number::UNLINKAT,
            memory,
            directory,
            path,
            AtFlags::REMOVEDIR.bits(),
        ))
        .await
    }

    async fn path_rename(
        &mut self,
        memory: &mut Memory<'_>,
        from: Fd,
        old: GuestPtr<str>,
        to: Fd,
        new: GuestPtr<str>,
    ) -> Result<()> {
        (self.between(
            number::RENAMEAT2,
            memory,
            [(from, old), (to, new)],
            AtFlags::empty(),
        ))
        .await
    }

    async fn path_symlink(
        &mut self,
        memory: &mut Memory<'_>,
        target: GuestPtr<str>,
        directory: Fd,
        path: GuestPtr<str>,
    ) -> Result<()> {
        let mut frame = Frame::new();
        let args = [
            put_path(&mut frame, memory, target)?,
            word(directory),
            put_path(&mut frame, memory, path)?,
        ];
        self.call(number::SYMLINKAT, &mut frame, &args)
            .await
            .map(drop)
    }

    async fn path_unlink_file(
        &mut self,
        memory: &mut Memory<'_>,
        directory: Fd,
        path: GuestPtr<str>,
    ) -> Result<()> {
        self.at(number::UNLINKAT, memory, directory, path, 0).await
    }

    async fn poll_oneoff(
        &mut self,
        memory: &mut Memory<'_>,
        list: GuestPtr<Subscription>,
        events: GuestPtr<Event>,
        count: Size,
    ) -> Result<Size> {
        if !(1..=IOV_MAX).contains(&(count as usize)) {
            return Err(types::Errno::Inval.into());
        }
        let subscriptions = (0..count).map(|index| Ok(memory.read(list.add(index)?)?));
        let subscriptions = subscriptions.collect::<Result<Vec<_>>>()?;
        let mut written = 0;
        for event in self.wait(&subscriptions).await? {
            memory.write(events.add(written)?, event)?;
            written += 1;
        }
        Ok(written)
    }

    fn proc_exit(&mut self, _: &mut Memory, code: Exitcode) -> wasmtime::Error {
        I32Exit(code.cast_signed()).into()
    }

    fn proc_raise(&mut self, _: &mut Memory, _: Signal) -> Result<()> {
        unsupported()
    }

    /// Its turn ends soon in any case.
    fn sched_yield(&mut self, _: &mut Memory) -> Result<()> {
        Ok(())
    }

    fn random_get(&mut self, memory: &mut Memory, into: GuestPtr<u8>, length: Size) -> Result<()> {
        if length > MAX_RANDOM_BYTES {
            return Err(types::Errno::Inval.into());
        }
        self.line.check_not_overdue().map_err(Error::trap)?;
        let (mut frame, length, mut done) = (Frame::new(), u64::from(length), 0);
        let bytes = frame.reserve(length as usize);
        while done < length {
            done += self.call_at_once(
                number::GETRANDOM,
                &mut frame,
                &[bytes + done, length - done],
            )?;
        }
        put_bytes(memory, into, frame.bytes(bytes, length)).map(drop)
    }

    fn sock_accept(&mut self, _: &mut Memory, _: Fd, _: Fdflags) -> Result<Fd> {
        unsupported()
    }

    fn sock_recv(
        &mut self,
        _: &mut Memory,
        _: Fd,
        _: IovecArray,
        _: Riflags,
    ) -> Result<(Size, Roflags)> {
        unsupported()
    }

    fn sock_send(&mut self, _: &mut Memory, _: Fd, _: CiovecArray, _: Siflags) -> Result<Size> {
        unsupported()
    }

    fn sock_shutdown(&mut self, _: &mut Memory, _: Fd, _: Sdflags) -> Result<()> {
        unsupported()
    }
}
