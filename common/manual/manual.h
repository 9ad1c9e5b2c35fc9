/*
 * What a program says about itself. --help, the man pages and the shells' completion are all made from this,
 * and so from the tables that parse the options.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/options.h"

enum {
	FS_MANUAL_TABLES_MAX = 3,
	FS_MANUAL_OPERANDS_MAX = 2,
};

/* Of a program, or of one of its commands. Texts are broken at 80 columns; an indented line stays as it is.
 */
struct fs_manual {
	const char *program;
	const char *command; /* NULL for the program itself */
	const char *heading; /* of the group of commands that starts with this one; may be NULL */
	const char *summary, *description;
	const char *notes;    /* behind the options; may be NULL */
	const char *usage;    /* lines of what follows the name; NULL for the operands and "[OPTION]..." */
	const char *examples; /* likewise, behind the program's name. An indented line continues the last */
	/* A name in capitals, as for an option's value, or "this|that"; in brackets if it may be left out. */
	const char *operands[FS_MANUAL_OPERANDS_MAX];
	const char *verbs; /* "this|that", if the first operand is too short to list them */
	struct fs_manual_table {
		const char *title;
		const struct fs_option *rows; /* may be NULL. A row hides any later one of its name */
	} tables[FS_MANUAL_TABLES_MAX];
	const struct fs_manual *commands;
	size_t command_count;
	unsigned section; /* of the man pages */
};

/* Appends the rows that are not hidden: of the first `tables` tables. */
void fs_manual_options(const struct fs_manual *manual, size_t tables, struct fs_options *options);
/* NULL if there is none of that name. */
const struct fs_manual *fs_manual_command(const struct fs_manual *manual, const char *name);
/* Appends the command's name and its operands. */
void fs_manual_put_synopsis(const struct fs_manual *manual, struct fs_buffer *out);
/* Appends a line for each way to call it, the first behind `first` and the others behind `later`. */
void fs_manual_put_usage(const struct fs_manual *manual, const char *first, const char *later,
			 struct fs_buffer *out);
void fs_manual_put_examples(const struct fs_manual *manual, struct fs_buffer *out);
/* Appends what an option does, with its default, as one line. */
void fs_manual_put_meaning(const struct fs_option *row, struct fs_buffer *out);

void fs_manual_put_help(const struct fs_manual *manual, struct fs_buffer *out);
FS_MUST_CHECK struct fs_error *fs_manual_print_help(const struct fs_manual *manual);
/* Appends a config file that describes every key, and sets none. */
void fs_manual_put_config(const struct fs_manual *manual, struct fs_buffer *out);
/* Appends the man page. */
void fs_manual_put_roff(const struct fs_manual *manual, struct fs_buffer *out);
