/* Threads that wait in many ways. Each takes its name just before it does, and "ready" follows the last. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target.h"

static atomic_int started, named;
static volatile long sink;

static void take_name(const char *name)
{
	prctl(PR_SET_NAME, name);
	named++;
}

#define WAITER(name, call)                                                                                   \
	KEEP static void *name(void *argument)                                                               \
	{                                                                                                    \
		take_name(#name);                                                                            \
		sink = (long)(call);                                                                         \
		return argument;                                                                             \
	}

static pthread_t start(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	started++;
	if (pthread_create(&thread, NULL, run, argument) != 0)
		abort();
	while (named < started)
		sched_yield();
	return thread;
}

KEEP static void rest(void)
{
	say("ready");
	await_line();
}

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
		       robust, inheriting, orphaned = PTHREAD_MUTEX_INITIALIZER,
		       guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER, shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static pthread_t holding;
static struct timespec far_off = { .tv_sec = 2000000000 };
/* A lock of the program's own, followed by numbers that only look like a mutex's. */
static int homemade[10];

KEEP static void *holder(void *argument)
{
	pthread_mutex_t *all[] = { &plain, &recursive, &recursive, &robust, &inheriting };
	for (size_t i = 0; i < sizeof all / sizeof(void *); i++)
		pthread_mutex_lock(all[i]);
	pthread_rwlock_wrlock(&written);
	pthread_rwlock_rdlock(&shared);
	memcpy(homemade, (int[]){ 2, 0, gettid() }, 3 * sizeof(int));
#ifndef STATIC
	memcpy(homemade + 1, (int *)&plain + 1, 4 * sizeof(int));
#endif
	take_name("holder");
	pause();
	return argument;
}

WAITER(quitter, pthread_mutex_lock(&orphaned))
WAITER(on_mutex, pthread_mutex_lock(&plain))
WAITER(on_timed, pthread_mutex_timedlock(&plain, &far_off))
WAITER(on_recursive, pthread_mutex_lock(&recursive))
WAITER(on_robust, pthread_mutex_lock(&robust))
WAITER(on_inheriting, pthread_mutex_lock(&inheriting))
WAITER(on_orphan, pthread_mutex_lock(&orphaned))
WAITER(reader, pthread_rwlock_rdlock(&written))
WAITER(writer, pthread_rwlock_wrlock(&written))
WAITER(behind_reader, pthread_rwlock_wrlock(&shared))
WAITER(on_condition,
       pthread_mutex_lock(&guard) ||
	       pthread_cond_wait(&condition, &guard)) // NOLINT(bugprone-spuriously-wake-up-functions)
WAITER(on_semaphore, sem_wait(&semaphore))
WAITER(joiner, pthread_join(holding, NULL))
WAITER(on_homemade, syscall(SYS_futex, homemade, FUTEX_WAIT_PRIVATE, 2, NULL))

static void locks(char **arguments)
{
	(void)arguments;
	pthread_mutexattr_t kinds[2];
	pthread_mutexattr_init(&kinds[0]);
	pthread_mutexattr_init(&kinds[1]);
	pthread_mutexattr_setrobust(&kinds[0], PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setprotocol(&kinds[1], PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&robust, &kinds[0]);
	pthread_mutex_init(&inheriting, &kinds[1]);
	sem_init(&semaphore, 0, 0);
	pthread_join(start(quitter, NULL), NULL);
	holding = start(holder, NULL);
	void *(*const waiters[])(void *) = { on_mutex,	    on_timed,	  on_recursive, on_robust,
					     on_inheriting, on_orphan,	  reader,	writer,
					     behind_reader, on_condition, on_semaphore, joiner,
					     on_homemade };
	for (size_t i = 0; i < sizeof waiters / sizeof *waiters; i++)
		start(waiters[i], NULL);
	printf("%p %p\n", (void *)&plain, (void *)&written);
	rest();
}

static pthread_mutex_t forks[8];
static long diners;
static atomic_int seated;

KEEP static void *diner(void *seat)
{
	pthread_mutex_lock(&forks[(long)seat]);
	take_name("diner");
	while (!seated)
		sched_yield();
	pthread_mutex_lock(&forks[((long)seat + 1) % diners]);
	return NULL;
}

WAITER(bystander, pthread_mutex_lock(&forks[0]))

static void deadlock(char **arguments)
{
	diners = strtol(arguments[0], NULL, 10);
	for (long seat = 0; seat < diners; seat++)
		start(diner, (void *)seat);
	seated = 1;
	start(bystander, NULL);
	rest();
}

/* Each holds one lock at a time, so they often wait for each other and never deadlock. */
KEEP static void *rival(void *first)
{
	take_name("rival");
	for (long turn = (long)first;; turn++) {
		pthread_mutex_lock(&forks[turn % 2]);
		usleep(50);
		pthread_mutex_unlock(&forks[turn % 2]);
	}
	return NULL;
}

static void contend(char **arguments)
{
	(void)arguments;
	for (long i = 0; i < 6; i++)
		start(rival, (void *)i);
	rest();
}

static int from_child[2], own_pipe[2], epoll;
static pid_t child;
static char byte;

static int open_socket(int family, int type, const void *address, socklen_t size,
		       int (*join)(int, const struct sockaddr *, socklen_t))
{
	int fd = socket(family, type, 0);
	if (join(fd, address, size) != 0)
		abort();
	return fd;
}

static int bind_to(int fd, const struct sockaddr *address, socklen_t size)
{
	return bind(fd, address, size);
}

static int connect_to(int fd, const struct sockaddr *address, socklen_t size)
{
	return connect(fd, address, size);
}

static int wait_to_select(void)
{
	fd_set readable;
	FD_ZERO(&readable);
	FD_SET(own_pipe[0], &readable);
	return select(own_pipe[0] + 1, &readable, NULL, NULL, NULL);
}

#define FD ((int)(long)argument)
WAITER(on_pipe, read(from_child[0], &byte, 1))
WAITER(on_listener, accept(FD, NULL, NULL))
WAITER(on_tcp, recv(FD, &byte, 1, 0))
WAITER(on_udp, recv(FD, &byte, 1, 0))
WAITER(on_unix, recv(FD, &byte, 1, 0))
WAITER(on_poll, poll((struct pollfd[]){ { own_pipe[0], POLLIN, 0 }, { -1, POLLIN, 0 }, { FD, POLLIN, 0 } }, 3,
		     3600000))
WAITER(on_select, wait_to_select())
WAITER(on_epoll, epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, -1))
WAITER(on_child, waitpid(child, NULL, 0))
WAITER(on_any_child, waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED))
WAITER(on_flock, flock(FD, LOCK_EX))
WAITER(on_record, lockf(FD, F_LOCK, 0))
WAITER(on_fifo, open("fifo", O_RDONLY))
WAITER(on_timer, nanosleep(&(struct timespec){ .tv_sec = 3600 }, NULL))

/* It has the pipe's other end, the Unix socket's, and both locks. */
static void start_child(int listener)
{
	if (pipe(from_child) != 0 || (child = fork()) < 0)
		abort();
	if (!child) {
		prctl(PR_SET_NAME, "offspring");
		if (flock(open("whole.lock", O_RDWR | O_CREAT, 0600), LOCK_EX) ||
		    lockf(open("record.lock", O_RDWR | O_CREAT, 0600), F_LOCK, 0) ||
		    accept(listener, NULL, NULL) < 0 || write(from_child[1], "", 1) != 1)
			abort();
		pause();
	}
	close(from_child[1]);
}

/* Prints its child, a port that it listens at, one that it is connected to, and one for datagrams. */
static void files(char **arguments)
{
	if (chdir(arguments[0]) != 0 || mkfifo("fifo", 0600) != 0)
		abort();
	struct sockaddr_un path = { AF_UNIX, "app.sock" };
	int local = open_socket(AF_UNIX, SOCK_STREAM, &path, sizeof path, bind_to);
	listen(local, 1);
	start_child(local);
	long client = open_socket(AF_UNIX, SOCK_STREAM, &path, sizeof path, connect_to), bound[3];
	struct sockaddr_in ends[3];
	for (int i = 0; i < 3; i++) {
		ends[i] = (struct sockaddr_in){ .sin_family = AF_INET,
						.sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
		bound[i] = open_socket(AF_INET, i < 2 ? SOCK_STREAM : SOCK_DGRAM, &ends[i], sizeof *ends,
				       bind_to);
		getsockname((int)bound[i], (struct sockaddr *)&ends[i], &(socklen_t){ sizeof *ends });
		listen((int)bound[i], 1);
	}
	epoll = epoll_create1(0);
	if (read(from_child[0], &byte, 1) != 1 || pipe(own_pipe) != 0 ||
	    epoll_ctl(epoll, EPOLL_CTL_ADD, (int)bound[0], &(struct epoll_event){ .events = EPOLLIN }) != 0)
		abort();
	start(on_listener, (void *)bound[0]);
	start(on_tcp, (void *)(long)open_socket(AF_INET, SOCK_STREAM, &ends[1], sizeof *ends, connect_to));
	start(on_udp, (void *)bound[2]);
	start(on_poll, (void *)bound[2]);
	start(on_unix, (void *)client);
	start(on_flock, (void *)(long)open("whole.lock", O_RDWR));
	start(on_record, (void *)(long)open("record.lock", O_RDWR));
	void *(*const waiters[])(void *) = { on_pipe,	   on_select, on_epoll, on_child,
					     on_any_child, on_fifo,   on_timer };
	for (size_t i = 0; i < sizeof waiters / sizeof *waiters; i++)
		start(waiters[i], NULL);
	printf("%d %d %d %d\n", child, ntohs(ends[0].sin_port), ntohs(ends[1].sin_port),
	       ntohs(ends[2].sin_port));
	rest();
}

static void descend(long left);

static inline __attribute__((always_inline)) void inlined_step(long left) // NOLINT(misc-no-recursion)
{
	descend(left);
	sink++;
}

KEEP static void descend(long left) // NOLINT(misc-no-recursion)
{
	if (left > 1)
		inlined_step(left - 1);
	else
		rest();
	sink++;
}

static void deep(char **arguments)
{
	descend(strtol(arguments[0], NULL, 10));
}

/* Its rounds follow no pattern, so little of it folds. */
KEEP static void wander(long left, unsigned dice) // NOLINT(misc-no-recursion)
{
	dice = dice * 1103515245 + 12345;
	if (left == 1)
		rest();
	else if (dice >> 16 & 1)
		wander(left - 1, dice), sink++;
	else
		wander(left - 1, dice + 1), sink--;
}

static void irregular(char **arguments)
{
	wander(strtol(arguments[0], NULL, 10), 1);
}

WAITER(worker, pause())

static void pool(char **arguments)
{
	for (long left = strtol(arguments[0], NULL, 10); left; left--)
		start(worker, NULL);
	rest();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "locks", locks },     { "deadlock", deadlock },
					     { "contend", contend }, { "files", files },
					     { "deep", deep },	     { "irregular", irregular },
					     { "pool", pool },	     { 0 } };
	(void)argc;
	return run_mode(modes, argv);
}
