/* The one POSIX timer that timeout sets, on the kernel's interval timer. Without it timeout would round
 * its duration up to whole seconds. */
#include <errno.h>
#include <sys/time.h>
#include <time.h>

int timer_create(clockid_t clock, struct sigevent *restrict event, timer_t *restrict timer)
{
	*timer = NULL;
	if (clock == CLOCK_REALTIME && !event) return 0;
	errno = ENOSYS;
	return -1;
}

int timer_settime(timer_t timer, int flags, const struct itimerspec *restrict new, struct itimerspec *restrict old)
{
	/* Rounded up, since zero would mean no timer. */
	long micros = (new->it_value.tv_nsec + 999) / 1000;
	struct itimerval once = {.it_value = {new->it_value.tv_sec + micros / 1000000, micros % 1000000}};
	return setitimer(ITIMER_REAL, &once, NULL);
}

int timer_delete(timer_t timer)
{
	return setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
