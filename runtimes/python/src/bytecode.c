/* A cached .pyc file names its source by size and by the second of its last change, so an edit in that same second
 * goes unseen. On Linux that is rare, but here many blocks run in a second. So a cache that is written so soon gets
 * a time that matches no source, and a later import writes it again. importlib, py_compile and pytest all finish a
 * cache by renaming it, and the linker sends calls of rename here. */
#include "guest.h"

#include <fcntl.h>

/* The file system's clock may lag behind ours. */
#define SETTLED_SECONDS 2

int __real_rename(const char *from, const char *to);

static int is_cache(const char *path)
{
	const char *suffix = strrchr(path, '.');
	return suffix && !strcmp(suffix, ".pyc") && strstr(path, ".cpython-");
}

static void distrust_if_recent(const char *path)
{
	struct {
		uint32_t magic, flags, source_time;
	} header;
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	if (fd < 0) return;
	/* With any flag set, the source is named by its hash. */
	if (pread(fd, &header, sizeof header, 0) == sizeof header && !header.flags &&
	    (int32_t)((uint32_t)time(NULL) - header.source_time) < SETTLED_SECONDS) {
		header.source_time = UINT32_MAX;
		pwrite(fd, &header, sizeof header, 0);
	}
	close(fd);
}

int __wrap_rename(const char *from, const char *to)
{
	if (is_cache(to)) distrust_if_recent(from);
	return __real_rename(from, to);
}
