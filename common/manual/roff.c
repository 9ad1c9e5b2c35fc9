/* A manual as a man page. */
#include <ctype.h>

#include "common/base/text.h"
#include "common/manual/manual.h"

enum {
	MARGIN = 7, /* of man's text */
	WIDTH = 80
};

/* So that what is copied from the page is what a shell takes: roff would curl quotes and shorten dashes. */
static void put_text(struct fs_buffer *out, const char *text, size_t length)
{
	static const char *const spellings[128] = {
		['\\'] = "\\e",	 ['-'] = "\\-",	  ['\''] = "\\(aq", ['`'] = "\\(ga",
		['~'] = "\\(ti", ['^'] = "\\(ha", ['"'] = "\\(dq"
	};
	if (*text == '.')
		fs_buffer_puts(out, "\\&");
	for (size_t i = 0; i < length; i++) {
		unsigned char byte = (unsigned char)text[i];
		if (byte < FS_COUNT(spellings) && spellings[byte])
			fs_buffer_puts(out, spellings[byte]);
		else
			fs_buffer_append(out, &byte, 1);
	}
}

static void put_words(struct fs_buffer *out, const char *text)
{
	put_text(out, text, strlen(text));
}

/* Lines that keep their breaks were made for 80 columns, so a long one takes from the margin. */
static void begin_block(struct fs_buffer *out, const char *text, bool verbatim)
{
	size_t longest = 0;
	for (size_t length; *text && (verbatim || *text == ' '); text += length + (text[length] == '\n')) {
		length = strcspn(text, "\n");
		longest = FS_MAX(longest, length);
	}
	fs_buffer_printf(out, ".nf\n.in -%zun\n", FS_MIN(FS_MAX(longest + MARGIN, WIDTH) - WIDTH, MARGIN));
}

/* Indented lines keep their breaks, and all do if `verbatim`. */
static void put_lines(struct fs_buffer *out, const char *text, bool verbatim)
{
	bool in_block = false;
	for (size_t length; *text; text += length + (text[length] == '\n')) {
		length = strcspn(text, "\n");
		bool keeps_break = verbatim || *text == ' ';
		if (keeps_break && !in_block)
			begin_block(out, text, verbatim);
		fs_buffer_puts(out, in_block && !keeps_break ? ".in\n.fi\n" : "");
		in_block = keeps_break;
		put_text(out, text, length);
		fs_buffer_puts(out, length ? "\n" : ".PP\n");
	}
	fs_buffer_puts(out, in_block ? ".in\n.fi\n" : "");
}

/* Consumes `text`. */
static void put_made(struct fs_buffer *out, struct fs_buffer *text, bool verbatim)
{
	put_lines(out, fs_buffer_text(text), verbatim);
	out->failed |= text->failed;
	fs_buffer_fini(text);
}

static void put_capitals(struct fs_buffer *out, const char *text)
{
	for (; *text; text++)
		put_text(out, &(char){ (char)toupper((unsigned char)*text) }, 1);
}

static void put_section(struct fs_buffer *out, const char *title)
{
	fs_buffer_puts(out, ".SH ");
	put_capitals(out, title);
	fs_buffer_puts(out, "\n");
}

static void put_name(struct fs_buffer *out, const struct fs_manual *manual,
		     void (*put)(struct fs_buffer *, const char *))
{
	put(out, manual->program);
	put(out, manual->command ? "-" : "");
	put(out, manual->command ?: "");
}

static void put_option(struct fs_buffer *out, const struct fs_option *row)
{
	fs_buffer_puts(out, ".TP\n");
	if (row->letter)
		fs_buffer_printf(out, "\\fB\\-%c\\fR, ", row->letter);
	fs_buffer_puts(out, "\\fB\\-\\-");
	put_words(out, row->name);
	fs_buffer_puts(out, row->arg ? "\\fR \\fI" : "");
	put_words(out, row->arg ?: "");
	fs_buffer_puts(out, "\\fR\n");
	struct fs_buffer meaning = { 0 };
	fs_manual_put_meaning(row, &meaning);
	put_made(out, &meaning, false);
}

static void put_commands(struct fs_buffer *out, const struct fs_manual *manual)
{
	for (size_t i = 0; i < manual->command_count; i++) {
		const struct fs_manual *command = &manual->commands[i];
		if (command->heading)
			put_section(out, command->heading);
		fs_buffer_puts(out, ".TP\n\\fB");
		put_name(out, command, put_words);
		fs_buffer_printf(out, "\\fR(%u)\n", command->section);
		put_lines(out, command->summary, false);
	}
}

static void put_references(struct fs_buffer *out, const struct fs_manual *manual)
{
	static const struct fs_manual programs[] = { { .program = "fleetstack", .section = 1 },
						     { .program = "fleetstack-agent", .section = 8 },
						     { .program = "fleetstack-aggregator", .section = 8 } };
	put_section(out, "See also");
	for (size_t i = 0, shown = 0; i < FS_COUNT(programs); i++) {
		if (fs_equal(programs[i].program, manual->program) != (manual->command != NULL))
			continue;
		fs_buffer_puts(out, shown++ ? ",\n\\fB" : "\\fB");
		put_words(out, programs[i].program);
		fs_buffer_printf(out, "\\fR(%u)", programs[i].section);
	}
	fs_buffer_puts(out, "\n");
}

void fs_manual_put_roff(const struct fs_manual *manual, struct fs_buffer *out)
{
	/* No date, so that two builds give the same page. */
	fs_buffer_puts(out, ".\\\" -*- coding: UTF-8 -*-\n.TH ");
	put_name(out, manual, put_capitals);
	fs_buffer_printf(out, " %u \"\" \"fleetstack " FS_VERSION "\" fleetstack\n.nh\n.ad l\n.SH NAME\n",
			 manual->section);
	put_name(out, manual, put_words);
	fs_buffer_puts(out, " \\- ");
	put_lines(out, manual->summary, false);

	struct fs_buffer usage = { 0 }, examples = { 0 };
	put_section(out, "Synopsis");
	fs_manual_put_usage(manual, "", "", &usage);
	put_made(out, &usage, true);
	put_section(out, "Description");
	put_lines(out, manual->description, false);
	put_commands(out, manual);
	for (size_t i = 0, shown = 0; i < FS_MANUAL_TABLES_MAX; i++) {
		struct fs_options options = { 0 };
		fs_manual_options(manual, i + 1, &options);
		if (options.rows[shown])
			put_section(out, manual->tables[i].title);
		while (options.rows[shown])
			put_option(out, options.rows[shown++]);
	}
	if (manual->notes) {
		put_section(out, "Notes");
		put_lines(out, manual->notes, false);
	}
	put_section(out, "Examples");
	fs_manual_put_examples(manual, &examples);
	put_made(out, &examples, true);
	put_references(out, manual);
}
