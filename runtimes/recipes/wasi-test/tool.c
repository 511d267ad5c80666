/* Does with WASI what its first argument names. */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static void check(int is_well, const char *what)
{
	if (is_well) return;
	perror(what);
	exit(1);
}

static void shout(FILE *file)
{
	for (int byte; (byte = getc(file)) != EOF;) putchar(toupper(byte));
}

static void list(const char *path)
{
	struct dirent **names;
	int count = scandir(path, &names, NULL, alphasort);
	check(count >= 0, path);
	for (int index = 0; index < count; index++)
		printf("%s%s\n", names[index]->d_name, names[index]->d_type == DT_DIR ? "/" : "");
}

static void use_files(void)
{
	char text[16] = {0}, target[16] = {0};
	struct stat status;
	check(!mkdir("made", 0777), "mkdir");
	int fd = open("made/a", O_RDWR | O_CREAT | O_EXCL, 0666);
	check(write(fd, "0123456789", 10) == 10 && pwrite(fd, "ab", 2, 2) == 2 && !ftruncate(fd, 8), "write");
	check(lseek(fd, -7, SEEK_END) == 1 && read(fd, text, 4) == 4 && lseek(fd, 0, SEEK_CUR) == 5, "read");
	check(!futimens(fd, (struct timespec[]){{1, 0}, {86400, 5}}) && !fsync(fd) && !close(fd), "times");
	check(!rename("made/a", "made/b") && !link("made/b", "made/c") && !symlink("b", "made/d"), "names");
	check(readlink("made/d", target, sizeof target) == 1 && !stat("made/d", &status) && !unlink("made/c"), "links");
	check(rmdir("made") && errno == ENOTEMPTY && open("made/none", O_RDONLY) < 0 && errno == ENOENT, "errors");
	printf("%s %s %lld %lld %d\n", text, target, status.st_size, status.st_mtim.tv_sec, (int)status.st_nlink);
}

static void wait_for_things(void)
{
	struct timespec before, after;
	char random[32];
	clock_gettime(CLOCK_MONOTONIC, &before);
	check(!usleep(20000) && !getentropy(random, sizeof random), "sleep");
	clock_gettime(CLOCK_MONOTONIC, &after);
	long long slept = (after.tv_sec - before.tv_sec) * 1000000000LL + after.tv_nsec - before.tv_nsec;
	printf("%d %d\n", slept >= 20000000, poll(&(struct pollfd){0, POLLIN, 0}, 1, 10000));
}

int main(int argc, char **argv)
{
	const char *task = argc > 1 ? argv[1] : "";
	if (!strcmp(task, "shout")) {
		FILE *file = argc > 2 ? fopen(argv[2], "r") : stdin;
		check(file != NULL, argv[2]);
		shout(file);
	} else if (!strcmp(task, "write")) {
		FILE *file = fopen(argv[2], "a");
		check(file && fputs(argv[3], file) >= 0 && !fclose(file), argv[2]);
	} else if (!strcmp(task, "list")) {
		list(argv[2]);
	} else if (!strcmp(task, "files")) {
		use_files();
	} else if (!strcmp(task, "wait")) {
		wait_for_things();
	} else if (!strcmp(task, "variable")) {
		puts(getenv(argv[2]));
	} else if (!strcmp(task, "spin")) {
		for (volatile int turn = 0;; turn = !turn) {}
	} else if (!strcmp(task, "flood")) {
		for (;;) puts("y");
	} else if (!strcmp(task, "hoard")) {
		for (char *volatile block;;) check((block = malloc(1 << 20)) != NULL, "malloc");
	} else if (!strcmp(task, "trap")) {
		__builtin_trap();
	} else {
		return 7;
	}
}
