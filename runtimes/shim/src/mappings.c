/* Mapped files. Linear memory cannot share pages with a file, so a mapping is a copy. A small shared
 * one trades changes with its file around system calls, which is enough for processes that take a
 * lock or use a pipe in between, as SQLite's WAL index does. A large one is written back at msync,
 * munmap and exit. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libc.h"
#include "lock.h"
#include "shim.h"

/* Out of the way of descriptors that programs choose by number. */
#define FIRST_PRIVATE_FD 900

struct mapping {
	struct mapping *next;
	char *address;
	size_t length, in_file;
	long long offset;
	int fd, writable;
	/* What the file held at the last trade; empty for a large mapping. */
	size_t seen_length;
	char seen[];
};

size_t __shim_small_mapping = 1 << 20;
struct mapping *__shim_mappings;
static volatile int lock[1];

static long read_at(int fd, char *to, size_t length, long long offset)
{
	return host(SYS_pread64, fd, to, length, offset, offset >> 32);
}

static void write_back(struct mapping *map, size_t start, size_t end)
{
	long long offset = map->offset + start;
	host(SYS_pwrite64, map->fd, map->address + start, end - start, offset, offset >> 32);
}

static void store(struct mapping *map)
{
	if (!map->writable) return;
	if (!map->seen_length) return write_back(map, 0, map->in_file);
	if (!memcmp(map->address, map->seen, map->in_file)) return;
	for (size_t start = 0, end; start < map->in_file; start = end + 1) {
		for (end = start; end < map->in_file && map->address[end] != map->seen[end]; end++)
			map->seen[end] = map->address[end];
		if (end > start) write_back(map, start, end);
	}
}

static void load(struct mapping *map)
{
	/* Another thread may have written while this one was in the host. */
	store(map);
	long count = read_at(map->fd, map->seen, map->length, map->offset);
	if (count < 0) return;
	map->in_file = count;
	memcpy(map->address, map->seen, count);
}

static long track(char *address, size_t length, int writable, int fd, long long offset, size_t in_file)
{
	size_t seen_length = length <= __shim_small_mapping ? length : 0;
	long start = __shim_mmap(0, sizeof(struct mapping) + seen_length, 0, MAP_ANONYMOUS, -1, 0);
	if (start < 0) return start;
	struct mapping *map = (struct mapping *)start;
	*map = (struct mapping){NULL, address, length, in_file, offset, fd, writable, seen_length};
	memcpy(map->seen, address, seen_length);
	LOCK(lock);
	map->next = __shim_mappings;
	__shim_mappings = map;
	UNLOCK(lock);
	return 0;
}

long __shim_map_file(char *address, size_t length, int shared, int writable, int fd, long long offset)
{
	long mode = host(SYS_fcntl64, fd, F_GETFL);
	if (mode < 0) return mode;
	if ((mode & O_ACCMODE) == O_WRONLY || (shared && writable && (mode & O_ACCMODE) != O_RDWR)) return -EACCES;
	long in_file = read_at(fd, address, length, offset);
	if (in_file < 0) return -ENODEV;
	/* Root's files are the read-only image. */
	struct statx status;
	if (!shared || (!host(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_UID, &status) && !status.stx_uid)) return 0;
	long kept = host(SYS_fcntl64, fd, F_DUPFD_CLOEXEC, FIRST_PRIVATE_FD);
	if (kept < 0) return kept;
	long error = track(address, length, writable, kept, offset, in_file);
	if (error) host(SYS_close, kept);
	return error;
}

static struct mapping *take(char *address, size_t length)
{
	LOCK(lock);
	struct mapping **link = &__shim_mappings;
	while (*link && ((*link)->address < address || (*link)->address >= address + length)) link = &(*link)->next;
	struct mapping *map = *link;
	if (map) *link = map->next;
	UNLOCK(lock);
	return map;
}

static void discard(struct mapping *map)
{
	__shim_munmap((long)map, sizeof *map + map->seen_length);
}

void __shim_unmap_file(char *address, size_t length)
{
	for (struct mapping *map; (map = take(address, length)); discard(map)) {
		store(map);
		host(SYS_close, map->fd);
	}
}

void __shim_move_mapping(char *from, char *to, size_t length)
{
	struct mapping *map = take(from, 1);
	if (!map) return;
	if (map->in_file > length) map->in_file = length;
	map->address = to;
	store(map);
	long in_file = read_at(map->fd, to, length, map->offset);
	track(to, length, map->writable, map->fd, map->offset, in_file < 0 ? 0 : in_file);
	discard(map);
}

/* Calls that no program uses to wait for, or to notify, another. */
static int is_private(long n)
{
	return __shim_borrowers || n == SYS_pread64 || n == SYS_pwrite64 || n == SYS_statx || n == SYS__llseek ||
	       n == SYS_rt_sigprocmask;
}

void __shim_store_mappings(long n)
{
	if (is_private(n)) return;
	LOCK(lock);
	for (struct mapping *map = __shim_mappings; map; map = map->next)
		if (map->seen_length || n == SYS_msync || n == SYS_exit_group || n == SYS_execve) store(map);
	UNLOCK(lock);
}

void __shim_load_mappings(long n)
{
	if (is_private(n)) return;
	LOCK(lock);
	for (struct mapping *map = __shim_mappings; map; map = map->next)
		if (map->seen_length) load(map);
	UNLOCK(lock);
}
