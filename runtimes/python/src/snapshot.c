/* Making the snapshot, and turning it into the process that `python ARGS` would have been. */
#include "guest.h"

#include <signal.h>
#include <sys/stat.h>

#include "fumehood.h"
#include "pycore_initconfig.h"
#include "pycore_interp.h"
#include "pycore_pystate.h"

#define SPARE_WASM_PAGES 8

PyObject *snapshot_module;
static PyObject *environment, *resume;
static struct sigaction on_interrupt;

static void check(const void *result)
{
	if (result) return;
	PyErr_Print();
	_exit(1);
}

void make_snapshot(void)
{
	PyConfig config;
	PyConfig_InitPythonConfig(&config);
	PyConfig_SetBytesString(&config, &config.program_name, "python3");
	PyStatus status = Py_InitializeFromConfig(&config);
	if (PyStatus_Exception(status)) Py_ExitStatusException(status);
	sigaction(SIGINT, NULL, &on_interrupt);

	check(snapshot_module = PyImport_ImportModule("_fumehood.snapshot"));
	check(resume = PyObject_GetAttrString(snapshot_module, "resume"));
	check(environment = PyObject_GetAttrString(snapshot_module, "environ"));
	check(PyObject_CallMethod(snapshot_module, "prepare", NULL));
	reserve_for_finish();
	fill_gaps();
	/* A short script then need not grow the memory, which takes a lock that all of the host's threads share. */
	__builtin_wasm_memory_grow(0, SPARE_WASM_PAGES);
	__host_call(HOST_SNAPSHOT, 0, 0, 0, 0, 0, 0);
	_exit(1);
}

static int starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static int is_usual_environment(const char *program)
{
	/* Any other path may be a virtual environment's. */
	if (strchr(program, '/') && !starts_with(program, "/usr/bin/") && !starts_with(program, "/bin/")) return 0;
	for (char **entry = environ; *entry; entry++) {
		if (starts_with(*entry, "VIRTUAL_ENV=")) return 0;
		if (starts_with(*entry, "PYTHON") && !starts_with(*entry, "PYTHONPATH=") &&
		    !starts_with(*entry, "PYTHONUNBUFFERED="))
			return 0;
	}
	return 1;
}

static wchar_t *wide(const char *text)
{
	wchar_t *result = Py_DecodeLocale(text, NULL);
	if (!result) _exit(137);
	return result;
}

static PyObject *list_of(int count, char **texts)
{
	PyObject *list = PyList_New(count);
	check(list);
	for (int i = 0; i < count; i++) PyList_SET_ITEM(list, i, PyUnicode_DecodeFSDefault(texts[i]));
	return list;
}

static void load_environment(void)
{
	for (char **entry = environ; *entry; entry++) {
		char *equals = strchr(*entry, '=');
		if (!equals) continue;
		PyObject *name = PyBytes_FromStringAndSize(*entry, equals - *entry), *value = PyBytes_FromString(equals + 1);
		check(name && value ? PyDict_SetDefault(environment, name, value) : NULL);
		Py_DECREF(name);
		Py_DECREF(value);
	}
}

/* Signal dispositions live in the kernel, so the snapshot does not hold them. */
static void install_signals(void)
{
	struct sigaction inherited;
	sigaction(SIGINT, &on_interrupt, &inherited);
	if (inherited.sa_handler == SIG_IGN) signal(SIGINT, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* The snapshot's ready-made streams are plain: they know that they are open and cannot seek. */
enum streams { PLAIN, UNUSUAL, TERMINAL };

static enum streams kind_of_streams(void)
{
	enum streams kind = PLAIN;
	struct stat status;
	for (int fd = 0; fd < 3; fd++) {
		if (fstat(fd, &status) || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) kind = UNUSUAL;
		else if (S_ISCHR(status.st_mode) && isatty(fd)) return TERMINAL;
	}
	return kind;
}

static void set_script(PyConfig *config, const char *path)
{
	wchar_t *given = wide(path);
	if (_Py_abspath(given, &config->run_filename) < 0 || !config->run_filename) config->run_filename = given;
	struct stat status;
	size_t length = strlen(path);
	if (length < 3 || strcmp(path + length - 3, ".py") || stat(path, &status) || !S_ISREG(status.st_mode)) return;
	/* Spares asking each path hook whether the script is an archive. */
	PyObject *name = PyUnicode_FromWideChar(config->run_filename, -1);
	check(name ? PyDict_SetDefault(PySys_GetObject("path_importer_cache"), name, Py_None) : NULL);
	Py_DECREF(name);
}

int resume_snapshot(int argc, char **argv)
{
	if (argc < 1 || !is_usual_environment(argv[0])) return 0;
	const char *variable = getenv("PYTHONUNBUFFERED");
	int unbuffered = variable && *variable && strcmp(variable, "0"), first = 1;
	for (; first < argc && !strcmp(argv[first], "-u"); first++) unbuffered = 1;
	char *what = first < argc ? argv[first] : "";
	int has_operand = (!strcmp(what, "-c") || !strcmp(what, "-m")) && first + 1 < argc;
	if (what[0] == '-' && what[1] && !has_operand) return 0;
	if (first < argc && !what[0]) return 0;
	enum streams streams = kind_of_streams();
	if (streams == TERMINAL) return 0;

	PyConfig *config = &_PyInterpreterState_GET()->config;
	config->buffered_stdio = !unbuffered;
	if (has_operand && what[1] == 'm') {
		config->run_module = wide(argv[first + 1]);
	} else if (has_operand) {
		char *command;
		if (asprintf(&command, "%s\n", argv[first + 1]) < 0) _exit(137);
		config->run_command = wide(command);
	} else if (what[0] && what[0] != '-') {
		set_script(config, what);
	}
	/* Python reads only this first item, to work out sys.path[0]. */
	config->argv.items[0] = wide(what);

	load_environment();
	install_signals();
	int rest = first < argc ? first + 1 + has_operand : argc;
	check(PyObject_CallFunction(resume, "NNNii", list_of(argc, argv), list_of(1, &what),
				    list_of(argc - rest, argv + rest), unbuffered, streams == PLAIN));
	return 1;
}
