/* Lets git start a program without fork, which would need Asyncify. The child's code runs on the calling thread, which
 * the kernel treats as the child. objects.sh puts each step that can end the child in IN_CHILD. */
long __shim_begin_child(void);
long __shim_child_exec(const char *path, char *const argv[], char *const envp[]);
void __shim_child_exit(int code);

static int with_errno(long result)
{
	if (result < 0) errno = -result;
	return result < 0 ? -1 : result;
}

#define IN_CHILD(step) do { step; if (getpid() != cmd->pid) goto spawned; } while (0)
#define fork() with_errno(__shim_begin_child())
#define execve(...) IN_CHILD(with_errno(__shim_child_exec(__VA_ARGS__)))
#define _exit __shim_child_exit
/* These would change the parent too. Starting a program resets the signal handlers anyway. */
#define set_die_routine(routine) (void)routine
#define set_error_routine(routine) (void)routine
#define set_warn_routine(routine) (void)routine
#define signal(number, handler) SIG_DFL
