/*
 * The agent's end of the relay: a long poll on a thread of its own, over the sender's connection, and a
 * thread for each order that it brings. Those run inspectors as children. Call everything here from the
 * thread that owns the watch.
 */
#pragma once

#include "common/base/log.h"
#include "common/base/options.h"
#include "proto/orders.h"
#include "proto/rpc/credentials.h"

struct fs_link_settings {
	const char *server, *token_file, *state_dir;
	const struct fs_tls_settings *tls;
	const Fs__Host *host;
	const char *instance;
	const struct fs_strings *debug_dirs, *redactions;
	enum fs_log_level log_level; /* at which each order is logged */
};

struct fs_link;

/*
 * Opens *link if it is NULL, closes it if `settings` is, and else applies them: inspections go on unless the
 * server, the token or the host's name has changed. Copies them. On failure *link is as it was.
 */
FS_MUST_CHECK struct fs_error *fs_link_configure(struct fs_link **link,
						 const struct fs_link_settings *settings);
/* Before closing, once their processes have ended: inspections get up to 5 s to finish. Accepts NULL. */
void fs_link_await_ends(struct fs_link *link);
/* Inspections get up to 3 s to report what they have. Accepts NULL, as do the two below. */
void fs_link_close(struct fs_link *link);

/* Gives each process that may be inspected, with its PID, start, workload and program. */
typedef struct fs_error *fs_list_processes_fn(void *context, struct fs_arena *arena, Fs__ProcessList *out);
/* Call fs_link_turn when this descriptor is readable. */
int fs_link_fd(const struct fs_link *link);
void fs_link_turn(struct fs_link *link, fs_list_processes_fn *list, void *context);
