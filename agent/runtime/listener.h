/*
 * How exceptions are seen where a runtime tells of them itself. That costs a process little, so it is on by
 * default. One listener serves all of an agent's processes of that runtime. One thread only; nothing waits.
 */
#pragma once

#include <sys/types.h>

#include "common/stack/stack.h"

/* Throws of one type from one stack. The texts may hold any bytes. */
struct fs_heard {
	const char *type, *message; /* of any one of them; may be "" */
	const uint64_t *addresses;  /* return addresses, innermost first; at least one */
	size_t depth;
	enum fs_stack_end end;
	uint64_t count;
};

/* What a listener asks of its owner about a process, and tells it. `process` is the one that was added. */
struct fs_listener_hooks {
	/* Lent until the next call of a hook; "" if it is unknown. */
	const char *(*name_function)(void *context, void *process, uint64_t return_address);
	/* The runtime's own count of throws, which wraps round. False if it cannot be read. */
	bool (*count_throws)(void *context, void *process, uint32_t *ret);
	void (*on_throws)(void *context, void *process, const struct fs_heard *heard);
	/* That many throws went unheard. With `maybe_more`, so may others have, whose number is unknown. */
	void (*on_gap)(void *context, void *process, uint64_t count, bool maybe_more);
	/* Why nothing is heard, with the remedy; "" when that is over. */
	void (*on_problem)(void *context, void *process, const char *text);
	/* All has been told, and the subscription is gone. */
	void (*on_end)(void *context, void *process);
	void *context;
};

struct fs_listened {
	pid_t pid;
	int64_t started;     /* as fs_proc_stat gives it */
	bool from_its_start; /* its earlier throws count too, as unheard */
	bool keeps_messages;
};

struct fs_listener;
struct fs_subscription;

struct fs_listener_ops {
	/* Its helper process, which runs only while there are subscriptions. */
	const char *helper_name;
	struct fs_error *(*serve)(int socket);

	struct fs_error *(*open)(struct fs_listener **ret);
	/* Drops what is left of its subscriptions. */
	void (*close)(struct fs_listener *listener);
	/*
	 * Call `turn` when this descriptor is readable, after any call below, and by the time that it
	 * returns. A turn tells only of throws from before the last one, so learn of new code between them.
	 */
	int (*fd)(const struct fs_listener *listener);
	int64_t (*turn)(struct fs_listener *listener, const struct fs_listener_hooks *hooks);

	struct fs_error *(*subscribe)(struct fs_listener *listener, const struct fs_listened *listened,
				      void *process, struct fs_subscription **ret);
	/* Asks for the last throws. `on_end` follows within a few seconds. */
	void (*finish)(struct fs_subscription *subscription);
	/* The hooks get this `process` from now on. NULL gives the subscription up, and no hook is called
	 * again. */
	void (*reassign)(struct fs_subscription *subscription, void *process);
};
