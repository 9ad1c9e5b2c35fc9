/* A command of the CLI. A new one is a table like this and a row in commands.c. */
#pragma once

#include "cli/render/render.h"
#include "common/base/options.h"
#include "proto/rpc/credentials.h"

#define FS_CLI_NAME "fleetstack"

enum {
	FS_EXIT_FOUND = 3, /* --check found something */
	FS_OPERANDS_MAX = 2,
};

struct fs_crash_arguments {
	uint64_t occurrence; /* 0 for the latest */
	bool follow, list, markdown;
};

/* The arguments of the commands that write a file. */
struct fs_export_arguments {
	const char *output;
	unsigned format;
	bool inverted, diff;
};

/* The arguments of the process commands. */
struct fs_process_request {
	const char *state_dir;
	const char *target, *core, *executable, *host, *service;
	char **command;
	struct fs_strings debug_dirs;
	uint64_t snapshots, interval_ms, depth, count;
	bool follow, no_fold, locals, objects, awaits, hold;
	struct fs_strings on;
	int64_t timeout; /* 0 for none */
	const char *save_core;
	int64_t max_pause;
};

struct fs_heap_arguments {
	const char *question;
	struct fs_strings types;
	uint64_t address, min_size;
	int64_t watch; /* 0 for none */
	bool native, unrooted, all, as_is;
};

enum fs_sort {
	FS_SORT_SELF,
	FS_SORT_TOTAL,
};

/* The arguments of the commands that show profiles. */
struct fs_profile_arguments {
	struct fs_strings focus, ignore, base, latest;
	const char *by;
	unsigned sort; /* an enum fs_sort */
	bool watch;
	int64_t interval; /* 0 if it is not given */
};

struct fs_token_arguments {
	const char *role, *name, *host, *output;
	bool all;
};

/* What the user asked for. */
struct fs_invocation {
	const struct fs_command *command;
	struct fs_arena *arena;
	struct fs_strings operands;

	struct fs_strings servers;
	const char *server; /* those as one list */
	const char *token_file, *config;
	struct fs_tls_settings tls;
	int64_t timeout;
	bool allow_plain_tcp, json, help, version;

	const char *since, *until;
	struct fs_strings services, hosts, releases, labels;
	uint64_t limit;
	bool only_new, check, deepest, kernel, lines;
	int64_t duration; /* of --for; negative if that is not given */

	struct fs_crash_arguments crash;
	struct fs_export_arguments export;
	struct fs_process_request process;
	struct fs_heap_arguments heap;
	struct fs_profile_arguments profile;
	struct fs_token_arguments token;
	bool needs_no_server; /* so neither the environment nor a config file is read */

	int exit_status; /* if the command succeeds */
};

struct fs_command {
	const char *name;
	const char *
		operands[FS_OPERANDS_MAX]; /* their names in --help; a last one in brackets may be left out */
	const char *summary, *description, *example;
	/* These three may be NULL. struct fs_manual says how they are written. */
	const char *more_examples, *usage, *verbs;
	const struct fs_option *options; /* beyond the filters and the common ones; may be NULL */
	int64_t default_span;		 /* without --since; 0 for all time */
	uint32_t default_limit;		 /* 0 for all */
	bool takes_no_filters;
	/* For operands that follow rules of the command's own; may be NULL, as may `after_dashes`. */
	struct fs_error *(*take_words)(struct fs_invocation *invocation, const struct fs_strings *words,
				       char **after_dashes);
	struct fs_error *(*run)(struct fs_invocation *invocation);
};

extern const struct fs_command fs_flame_command, fs_export_command;
extern const struct fs_command fs_hosts_command, fs_top_command, fs_stacks_command, fs_crashes_command,
	fs_crash_command, fs_exceptions_command, fs_resolve_command, fs_mute_command, fs_unmute_command,
	fs_note_command, fs_baseline_command, fs_alerts_command, fs_sample_command, fs_threads_command,
	fs_catch_command, fs_heap_command, fs_ps_command, fs_memory_command, fs_symbols_command;
extern const struct fs_command fs_login_command, fs_token_command, fs_completion_command;

extern const struct fs_command fs_doctor_command, fs_overview_command;
extern const struct fs_command fs_callers_command, fs_callees_command, fs_diff_command, fs_releases_command,
	fs_outliers_command;

/* Runs the command that the arguments name. */
FS_MUST_CHECK struct fs_error *fs_cli_run(int argc, char **argv, int *ret_status);
