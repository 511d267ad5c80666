/* The shell of a session that keeps it: one bash reads each block as its script, and whatever would end
 * that script ends only the block. The linker sends bash's calls of a function F to __wrap_F here, and
 * __real_F is bash's own. In any other bash, and in this one's children, the wrappers do nothing. */
#include "config.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bashansi.h"
#include "shell.h"

#include "builtins/bashgetopt.h"
#include "builtins/common.h"
#include "execute_cmd.h"
#include "filecntl.h"
#include "flags.h"
#include "input.h"
#include "jobs.h"
#include "parser.h"
#include "trap.h"

#include "fumehood.h"

enum { HOST_BLOCK_PATH = 1010, HOST_END_BLOCK };

#define REQUEST_VARIABLE "FUMEHOOD_KEPT_SHELL"
/* The host's request to stop the block. It is not SIGINT, which scripts trap and bash ignores while it waits. */
#define SIGNAL_TO_STOP 64
/* Above the descriptors that scripts choose, and below the one that bash reads a script from. */
#define FIRST_SPARE_STREAM 250
#define MILLISECONDS_TO_DRAIN 200

int __real_reader_loop(void);
int __real_exec_builtin(WORD_LIST *words);
void __real_exit_shell(int status);
void __real_jump_to_top_level(int reason);
void __real_throw_to_top_level(void);

extern struct procchain procsubs;

static pid_t kept_pid;
static procenv_t after_block;
static int spare_streams[3];
static volatile sig_atomic_t must_stop;

static int is_kept_shell(void)
{
	return kept_pid && getpid() == kept_pid;
}

/* Leaves the block's calls as an interactive bash does at Ctrl-C: they are cleaned up while their frames exist. */
static _Noreturn void leave_block(int status)
{
	must_stop = interrupt_state = 0;
	last_command_exit_value = status;
	if (signal_is_trapped(EXIT_TRAP)) status = run_exit_trap();
	top_level_cleanup();
	last_command_exit_value = status;
	sh_longjmp(after_block, 1);
}

void __wrap_exit_shell(int status)
{
	if (is_kept_shell()) leave_block(status);
	__real_exit_shell(status);
}

void __wrap_jump_to_top_level(int reason)
{
	if (reason != DISCARD && is_kept_shell()) leave_block(last_command_exit_value);
	__real_jump_to_top_level(reason);
}

void __wrap_throw_to_top_level(void)
{
	if (must_stop && is_kept_shell()) leave_block(128 + SIGINT);
	__real_throw_to_top_level();
}

static int names_a_command(WORD_LIST *words)
{
	for (; words && words->word->word[0] == '-'; words = words->next)
		if (strchr(words->word->word, 'a') && !(words = words->next)) return 0;
	return words != NULL;
}

/* `exec COMMAND` runs the command in a child, and the block ends with it. */
int __wrap_exec_builtin(WORD_LIST *words)
{
	if (!is_kept_shell() || !names_a_command(words)) return __real_exec_builtin(words);
	pid_t child = make_child(string_list(words), 0);
	if (!child) exit(__real_exec_builtin(words));
	stop_pipeline(0, NULL);
	int status = wait_for(child, 0);
	restore_default_signal(EXIT_TRAP);
	leave_block(status);
}

static void note_request_to_stop(int signal)
{
	must_stop = interrupt_state = 1;
	if (wait_intr_flag) wait_signal_received = SIGINT;
}

static void set_only_element(const char *name, char *value)
{
	SHELL_VAR *variable = find_variable(name);
	if (!variable || !array_p(variable)) return;
	array_flush(array_cell(variable));
	array_insert(array_cell(variable), 0, value);
}

/* Its status is left in last_command_exit_value. */
static void run_script(char *path)
{
	if (setjmp_nosigs(after_block)) return;
	int script = open(path, O_RDONLY);
	if (script < 0) {
		int status = errno == ENOENT ? EX_NOTFOUND : EX_NOINPUT;
		file_error(path);
		leave_block(status);
	}
	default_buffered_input = move_to_high_fd(script, 1, -1);
	SET_CLOSE_ON_EXEC(default_buffered_input);
	with_input_from_buffered_stream(default_buffered_input, path);
	free(dollar_vars[0]);
	dollar_vars[0] = savestring(path);
	set_only_element("BASH_SOURCE", path);
	set_only_element("BASH_LINENO", "0");
	set_only_element("FUNCNAME", "main");
	reset_parser();
	EOF_Reached = line_number = indirection_level = 0;
	set_exit_status(0);
	leave_block(__real_reader_loop());
}

static int is_substitution_running(void)
{
	for (PROCESS *process = procsubs.head; process; process = process->next)
		if (PRUNNING(process)) return 1;
	return 0;
}

/* After `exec > >(tee log)`, the block's output is still on its way through that process. */
static void restore_streams(void)
{
	int was_piped = 0;
	fflush(NULL);
	for (int stream = 0; stream < 3; stream++) {
		struct stat now, spare;
		if (stream && !fstat(stream, &now) && !fstat(spare_streams[stream], &spare))
			was_piped |= S_ISFIFO(now.st_mode) && now.st_ino != spare.st_ino;
		dup2(spare_streams[stream], stream);
	}
	clearerr(stdout);
	clearerr(stderr);
	for (int waited = 0; was_piped && waited < MILLISECONDS_TO_DRAIN && !must_stop && is_substitution_running(); waited++)
		usleep(1000);
}

/* Undoes what would break a later block. */
static void tidy_up(void)
{
	for (int trap = 0; trap < BASH_NSIG; trap++) run_trap_cleanup(trap);
	running_trap = executing_builtin = executing_command_builtin = 0;
	restore_default_signal(EXIT_TRAP);
	restore_default_signal(ERROR_TRAP);
	for (const char *flag = "eunt"; *flag; flag++) change_flag(*flag, FLAG_OFF);
	set_shellopts();
	make_funcname_visible(0);
	unfreeze_jobs_list();
	restore_sigmask();
	unset_bash_input(0);
	restore_streams();
}

static void serve_block(void)
{
	char path[PATH_MAX];
	long length = __host_call(HOST_BLOCK_PATH, (long)path, sizeof path - 1, 0, 0, 0, 0);
	if (length < 0) _exit(EX_NOEXEC);
	path[length] = '\0';
	set_signal_handler(SIGNAL_TO_STOP, note_request_to_stop);
	/* A request that came too late for the last block is not meant for this one. */
	must_stop = interrupt_state = 0;

	run_script(path);
	int status = last_command_exit_value & 0xff;
	tidy_up();
	if (__host_call(HOST_END_BLOCK, status, 0, 0, 0, 0, 0) < 0) _exit(EX_NOEXEC);
}

int __wrap_reader_loop(void)
{
	if (!read_from_stdin || !find_variable(REQUEST_VARIABLE)) return __real_reader_loop();
	unbind_variable(REQUEST_VARIABLE);
	array_needs_making = 1;
	kept_pid = getpid();
	for (int stream = 0; stream < 3; stream++) spare_streams[stream] = fcntl(stream, F_DUPFD_CLOEXEC, FIRST_SPARE_STREAM);
	/* Having no script, bash has made ready to read its standard input. */
	free_buffered_stream(set_buffered_stream(0, NULL));
	default_buffered_input = -1;
	read_from_stdin = 0;
	reading_shell_script = expand_aliases = expaliases_flag = 1;
	for (;;) serve_block();
}
