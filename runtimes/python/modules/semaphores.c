/* Named semaphores for processes that share no memory. Each is a FIFO that holds its count while
 * that is positive and is empty otherwise, so waiting is polling it. A record lock guards each change. */
#define _GNU_SOURCE
#include "semaphores.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* A handle is the descriptor plus one, since NULL means failure. */
#define HANDLE(fd) ((sem_t *)(long)((fd) + 1))
#define DESCRIPTOR(handle) ((int)(long)(handle) - 1)

/* A record lock does not keep a process's own threads apart. */
static pthread_mutex_t among_threads;

/* The thread that held it may not exist in a forked child. */
void shared_sem_after_fork(void)
{
	among_threads = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* Returns the new count, or -1 if there can be no such count. */
static int change(sem_t *semaphore, int step)
{
	int fd = DESCRIPTOR(semaphore), count = 0, locking;
	pthread_mutex_lock(&among_threads);
	do locking = lockf(fd, F_LOCK, 0);
	while (locking && errno == EINTR);
	int error = locking ? errno : 0;
	if (!error) {
		read(fd, &count, sizeof count);
		error = count < -step ? EAGAIN : step > INT_MAX - count ? EOVERFLOW : 0;
		if (!error) count += step;
		if (count) write(fd, &count, sizeof count);
		lockf(fd, F_ULOCK, 0);
	}
	pthread_mutex_unlock(&among_threads);
	errno = error;
	return error ? -1 : count;
}

static char *path_of(const char *name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "/dev/shm/sem.%s", name + (*name == '/'));
	return path;
}

/* _multiprocessing never passes O_CREAT without O_EXCL. */
sem_t *sem_open(const char *name, int flags, ...)
{
	char path[PATH_MAX];
	va_list more;
	va_start(more, flags);
	mode_t mode = flags & O_CREAT ? va_arg(more, mode_t) : 0;
	int count = flags & O_CREAT ? va_arg(more, int) : 0;
	va_end(more);
	path_of(name, path);
	if (count < 0) errno = EINVAL;
	if (count < 0 || (flags & O_CREAT && mkfifo(path, mode))) return SEM_FAILED;
	int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0 && count) write(fd, &count, sizeof count);
	if (fd < 0 && flags & O_CREAT) unlink(path);
	return HANDLE(fd);
}

int sem_close(sem_t *semaphore)
{
	return close(DESCRIPTOR(semaphore));
}

int sem_unlink(const char *name)
{
	char path[PATH_MAX];
	return unlink(path_of(name, path));
}

int sem_post(sem_t *semaphore)
{
	return change(semaphore, 1) < 0 ? -1 : 0;
}

int sem_trywait(sem_t *semaphore)
{
	return change(semaphore, -1) < 0 ? -1 : 0;
}

int sem_getvalue(sem_t *restrict semaphore, int *restrict count)
{
	return (*count = change(semaphore, 0)) < 0 ? -1 : 0;
}

static struct timespec time_until(const struct timespec *deadline)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	struct timespec left = {deadline->tv_sec - now.tv_sec, deadline->tv_nsec - now.tv_nsec};
	if (left.tv_nsec < 0) left.tv_sec--, left.tv_nsec += 1000000000;
	return left.tv_sec < 0 ? (struct timespec){0} : left;
}

int sem_timedwait(sem_t *restrict semaphore, const struct timespec *restrict deadline)
{
	while (sem_trywait(semaphore)) {
		if (errno != EAGAIN) return -1;
		struct pollfd wanted = {DESCRIPTOR(semaphore), POLLIN};
		int ready = ppoll(&wanted, 1, deadline ? (struct timespec[]){time_until(deadline)} : NULL, NULL);
		if (!ready) errno = ETIMEDOUT;
		if (ready <= 0) return -1;
	}
	return 0;
}

int sem_wait(sem_t *semaphore)
{
	return sem_timedwait(semaphore, NULL);
}
