/*
 * Completion in bash and zsh. Their scripts know no option: they pass the words typed so far to
 * `PROGRAM __complete`, and show the lines that it prints.
 */
#pragma once

#include "common/manual/manual.h"

#define FS_COMPLETE_WORD "__complete"

struct fs_completion {
	/* Offers the values that only the program knows. May be NULL. */
	void (*offer_values)(struct fs_completion *completion);

	char **words; /* behind the program's name; the last is the one that is being typed */
	size_t word_count;
	const struct fs_option *option; /* whose value is being typed; NULL for an operand */
	const char *value_name;		/* as in --help; may be in brackets */
	const char *lead, *typed;	/* "--name=" or "", and the rest of the word */
	struct fs_buffer out;
};

/* Passes over what does not start as typed, and what a shell would not take as one plain word. */
void fs_completion_offer(struct fs_completion *completion, const char *word, const char *meaning);
/* Those in small letters, of "[this|that|NAME]". */
void fs_completion_offer_choices(struct fs_completion *completion, const char *choices);
/* Fills `out`. Set the first three fields. */
void fs_complete(const struct fs_manual *manual, struct fs_completion *completion);

enum fs_shell {
	FS_SHELL_BASH,
	FS_SHELL_ZSH
};

void fs_completion_put_script(const char *program, enum fs_shell shell, struct fs_buffer *out);
