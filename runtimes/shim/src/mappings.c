/* Mapped files and shared memory. A private mapping is a copy of its file. For a shared one the host puts real
 * shared pages in the place of ours, until we ask for ours back. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "libc.h"
#include "lock.h"
#include "shim.h"

static struct shared {
	struct shared *next;
	uintptr_t address;
	/* What the host has mapped, and the part of it that the program has not given up with mremap. */
	size_t mapped, length;
	off_t offset;
	int writable, has_file;
	struct stat file;
} *all_shared;
static volatile int lock[1];

long __shim_map_private(uintptr_t address, size_t length, int fd, off_t offset)
{
	long mode = host(SYS_fcntl, fd, F_GETFL);
	if (mode < 0) return mode;
	if ((mode & O_ACCMODE) == O_WRONLY) return -EACCES;
	for (size_t done = 0; done < length;) {
		long count = host(SYS_pread64, fd, address + done, length - done, offset + done);
		if (count <= 0) return count ? -ENODEV : 0;
		done += count;
	}
	return 0;
}

/* musl would map time zones and message catalogues as shared, for which a copy is cheaper. */
const unsigned char *__map_file(const char *path, size_t *size)
{
	struct stat status;
	long fd = host(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0) return NULL;
	long start = host(SYS_fstat, fd, &status) ?: __shim_mmap(0, *size = status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	host(SYS_close, fd);
	return start < 0 ? NULL : (void *)start;
}

long __shim_map_shared(uintptr_t address, size_t length, int fd, off_t offset, int writable)
{
	/* Not from malloc, which calls mmap. */
	struct shared *map = (struct shared *)__shim_allocate_pages(sizeof *map);
	if ((long)map < 0) return (long)map;
	*map = (struct shared){NULL, address, pages_in(length) * PAGE, length, offset, !!writable, fd != -1};
	long error = map->has_file ? host(SYS_fstat, fd, &map->file) : 0;
	if (!error) error = host(HOST_MAP_SHARED, address, map->mapped, fd, offset, map->writable);
	if (error) {
		__shim_free_pages((uintptr_t)map, sizeof *map);
		return error;
	}
	LOCK(lock);
	map->next = all_shared;
	all_shared = map;
	UNLOCK(lock);
	return 0;
}

static struct shared *overlapping(uintptr_t address, size_t length)
{
	if (!all_shared) return NULL;
	LOCK(lock);
	struct shared *map = all_shared;
	while (map && (map->address >= address + length || map->address + map->mapped <= address)) map = map->next;
	UNLOCK(lock);
	return map;
}

int __shim_is_shared(uintptr_t address, size_t length)
{
	return overlapping(address, length) != NULL;
}

/* A shared mapping goes whole or not at all. */
long __shim_unmap_shared(uintptr_t address, size_t length)
{
	struct shared *map = overlapping(address, length);
	if (map->address != address || pages_in(map->length) != pages_in(length)) return -EINVAL;
	long error = host(HOST_UNMAP_SHARED, address, map->mapped);
	if (error) return error;
	LOCK(lock);
	struct shared **link = &all_shared;
	while (*link != map) link = &(*link)->next;
	*link = map->next;
	UNLOCK(lock);
	__shim_free_pages(address, map->mapped);
	__shim_free_pages((uintptr_t)map, sizeof *map);
	return 0;
}

/* A mapping holds no descriptor, so it grows only while the program has its file open, as it must to lengthen it. */
static long map_again(const struct shared *map, size_t length)
{
	struct rlimit descriptors;
	long result = -ENOMEM;
	if (!map->has_file || host(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &descriptors)) return result;
	for (rlim_t fd = 0; result < 0 && fd < descriptors.rlim_cur; fd++) {
		struct stat file;
		if (!host(SYS_fstat, fd, &file) && file.st_dev == map->file.st_dev && file.st_ino == map->file.st_ino)
			result = __shim_mmap(0, length, map->writable ? PROT_WRITE : PROT_READ, MAP_SHARED, fd, map->offset);
	}
	return result;
}

long __shim_resize_shared(uintptr_t address, size_t length, int may_move)
{
	struct shared *map = overlapping(address, 1);
	if (!map || map->address != address) return -EINVAL;
	if (!map->has_file && length <= map->mapped) {
		map->length = length;
		return address;
	}
	long moved = may_move ? map_again(map, length) : -ENOMEM;
	if (moved < 0) return moved;
	long error = __shim_unmap_shared(address, map->length);
	if (error) __shim_unmap_shared(moved, length);
	return error ? error : moved;
}

int msync(void *start, size_t length, int flags)
{
	uintptr_t address = (uintptr_t)start;
	if (address % PAGE || (flags & MS_SYNC && flags & MS_ASYNC)) return __syscall_ret(-EINVAL);
	return overlapping(address, length) ? __syscall_ret(host(HOST_SYNC_SHARED, address, length)) : 0;
}
