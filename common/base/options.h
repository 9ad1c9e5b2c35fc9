/*
 * An option is declared once. Its row drives the flag, the config key, the range check and the manual.
 * Presets, config values and arguments pass through one parser; an argument hides the config file's key.
 */
#pragma once

#include <stdio.h>

#include "common/base/arena.h"
#include "common/base/clock.h"

struct fs_strings {
	const char **items; /* NULL-terminated, unless it is NULL itself */
	size_t count;
};

enum fs_option_type {
	FS_TYPE_FLAG,	  /* bool */
	FS_TYPE_TEXT,	  /* const char *; NULL if not given */
	FS_TYPE_LIST,	  /* struct fs_strings; the option may be repeated */
	FS_TYPE_UINT,	  /* uint64_t */
	FS_TYPE_SIZE,	  /* uint64_t, in bytes */
	FS_TYPE_DURATION, /* int64_t, in nanoseconds */
	FS_TYPE_CHOICE,	  /* unsigned: the position in `arg`, which reads "a|b|c" */
};

struct fs_option {
	const char *name; /* NULL ends a table */
	const char *arg;  /* the value's name in --help */
	const char *preset;
	const char *help;
	/* Refuses a bad text value with FS_USAGE. May be NULL. */
	struct fs_error *(*check)(const char *value);
	size_t offset;
	uint64_t min, max;
	enum fs_option_type type;
	char letter;
	bool command_line_only;
};

/* Does not compile unless the field has the C type that the parser will write. */
#define FS_OPTION_FIELD(kind, c_type, settings, field)                                                       \
	.type = (kind), .offset = _Generic(((settings *)0)->field, __typeof__(c_type)                        \
					   : offsetof(settings, field))
#define FS_OPTION_FLAG(settings, field) FS_OPTION_FIELD(FS_TYPE_FLAG, bool, settings, field)
#define FS_OPTION_TEXT(settings, field) FS_OPTION_FIELD(FS_TYPE_TEXT, const char *, settings, field)
#define FS_OPTION_LIST(settings, field) FS_OPTION_FIELD(FS_TYPE_LIST, struct fs_strings, settings, field)
#define FS_OPTION_CHOICE(settings, field) FS_OPTION_FIELD(FS_TYPE_CHOICE, unsigned, settings, field)
#define FS_OPTION_UINT(settings, field, low, high)                                                           \
	FS_OPTION_FIELD(FS_TYPE_UINT, uint64_t, settings, field), .min = (low), .max = (high)
#define FS_OPTION_SIZE(settings, field, low, high)                                                           \
	FS_OPTION_FIELD(FS_TYPE_SIZE, uint64_t, settings, field), .min = (low), .max = (high)
#define FS_OPTION_DURATION(settings, field, low, high)                                                       \
	FS_OPTION_FIELD(FS_TYPE_DURATION, int64_t, settings, field), .min = (low), .max = (high)

enum {
	FS_OPTIONS_MAX = 64,
	FS_SUGGESTION_MAX = 96,
};

/* Set the first three fields; the parser fills the rest. Values live in `arena` or in argv. */
struct fs_options {
	const struct fs_option *rows[FS_OPTIONS_MAX + 1];
	void *settings;
	struct fs_arena *arena;

	uint64_t given;		 /* bit N: row N was on the command line */
	uint64_t in_config;	 /* likewise, in the config file */
	struct fs_strings words; /* arguments that are not options */
	char **after_dashes;	 /* what follows "--"; NULL if there was none */
};

/* Appends the rows of a table, but for those whose name is taken. */
void fs_options_add(struct fs_options *options, const struct fs_option *table);
/* Applies the presets and then argv[1...]. Every failure that the user caused is FS_USAGE. */
FS_MUST_CHECK struct fs_error *fs_options_parse(struct fs_options *options, int argc, char **argv);

/* The row of that name, in any letter case and with "_" for "-"; else -1. */
int fs_options_find(const struct fs_options *options, const char *name);
/* " (did you mean NAME?)" for the nearest row, or "". */
const char *fs_options_suggest(const struct fs_options *options, const char *name, const char *prefix);
/* The position of `value` in "a|b|c", in any letter case; else -1. */
int fs_choice_find(const char *choices, const char *value);
/* As fs_options_suggest. Returns `text`. */
const char *fs_choice_suggest(const char *choices, const char *value, char text[static FS_SUGGESTION_MAX]);
FS_MUST_CHECK struct fs_error *fs_option_set(const struct fs_option *option, const char *value,
					     void *settings, struct fs_arena *arena);
FS_MUST_CHECK struct fs_error *fs_strings_add(struct fs_strings *list, struct fs_arena *arena,
					      const char *text);
