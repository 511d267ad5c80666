/* Sends _multiprocessing's calls to semaphores.c. The interpreter's own locks keep libc's functions. */
#define sem_open shared_sem_open
#define sem_close shared_sem_close
#define sem_unlink shared_sem_unlink
#define sem_post shared_sem_post
#define sem_wait shared_sem_wait
#define sem_trywait shared_sem_trywait
#define sem_timedwait shared_sem_timedwait
#define sem_getvalue shared_sem_getvalue
