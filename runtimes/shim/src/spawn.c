/* Starting a program without fork: the thread acts as the child until the child has its own program. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "fdop.h"
#include "ksigaction.h"
#include "shim.h"

long __shim_begin_child(void)
{
	return host(HOST_BEGIN_CHILD);
}

long __shim_child_exec(const char *path, char *const argv[], char *const envp[])
{
	return host(SYS_execve, path, argv, envp);
}

void __shim_child_exit(int code)
{
	host(SYS_exit_group, code);
}

static long apply_attributes(const posix_spawnattr_t *attributes)
{
	int flags = attributes->__flags;
	if (flags & POSIX_SPAWN_SETSIGDEF)
		for (int signal = 1; signal < _NSIG; signal++)
			if (sigismember(&attributes->__def, signal))
				host(SYS_rt_sigaction, signal, &(struct k_sigaction){.handler = SIG_DFL}, 0, _NSIG / 8);
	if (flags & POSIX_SPAWN_SETSIGMASK) host(SYS_rt_sigprocmask, SIG_SETMASK, &attributes->__mask, 0, _NSIG / 8);
	if (flags & POSIX_SPAWN_SETSID) return host(SYS_setsid);
	return flags & POSIX_SPAWN_SETPGROUP ? host(SYS_setpgid, 0, attributes->__pgrp) : 0;
}

static long apply_action(const struct fdop *action)
{
	switch (action->cmd) {
	case FDOP_CLOSE:
		host(SYS_close, action->fd);
		return 0;
	case FDOP_DUP2:
		if (action->srcfd == action->fd) return host(SYS_fcntl, action->fd, F_SETFD, 0);
		return host(SYS_dup3, action->srcfd, action->fd, 0);
	case FDOP_OPEN: {
		long fd = host(SYS_openat, AT_FDCWD, action->path, action->oflag, action->mode);
		if (fd < 0 || fd == action->fd) return fd;
		long result = host(SYS_dup3, fd, action->fd, 0);
		host(SYS_close, fd);
		return result;
	}
	case FDOP_CHDIR: return host(SYS_chdir, action->path);
	default: return host(SYS_fchdir, action->fd);
	}
}

static long exec_on_path(const char *name, char *const argv[], char *const envp[])
{
	const char *path = getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin";
	long error = -ENOENT;
	for (const char *end; *name; path = end + 1) {
		char file[PATH_MAX];
		end = strchrnul(path, ':');
		if (end - path + strlen(name) + 2 > sizeof file) return -ENAMETOOLONG;
		strcpy(end > path ? stpcpy(mempcpy(file, path, end - path), "/") : file, name);
		long result = __shim_child_exec(file, argv, envp);
		if (result == -EACCES) error = result;
		else if (result != -ENOENT && result != -ENOTDIR) return result;
		if (!*end) break;
	}
	return error;
}

int posix_spawn(pid_t *restrict result, const char *restrict path, const posix_spawn_file_actions_t *actions,
		const posix_spawnattr_t *restrict attributes, char *const argv[restrict], char *const envp[restrict])
{
	long pid = __shim_begin_child();
	if (pid < 0) return -pid;
	long status = attributes ? apply_attributes(attributes) : 0;
	/* musl keeps the actions newest first. */
	const struct fdop *action = actions ? actions->__actions : NULL;
	while (action && action->next) action = action->next;
	for (; action && status >= 0; action = action->prev) status = apply_action(action);
	/* posix_spawnp marks itself by setting __fn. */
	int search = attributes && attributes->__fn && !strchr(path, '/');
	if (status >= 0) status = search ? exec_on_path(path, argv, envp) : __shim_child_exec(path, argv, envp);
	if (status < 0) {
		__shim_child_exit(127);
		waitpid(pid, NULL, 0);
		return -status;
	}
	if (result) *result = pid;
	return 0;
}
