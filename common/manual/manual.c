#include "common/manual/manual.h"

#include "common/base/file.h"
#include "common/base/text.h"

enum {
	SUMMARY_COLUMN = 21,
	MEANING_COLUMN = 26,
	WIDTH = 80
};

void fs_manual_options(const struct fs_manual *manual, size_t tables, struct fs_options *options)
{
	for (size_t i = 0; i < tables; i++)
		if (manual->tables[i].rows)
			fs_options_add(options, manual->tables[i].rows);
}

const struct fs_manual *fs_manual_command(const struct fs_manual *manual, const char *name)
{
	for (size_t i = 0; i < manual->command_count; i++)
		if (fs_equal(manual->commands[i].command, name))
			return &manual->commands[i];
	return NULL;
}

void fs_manual_put_synopsis(const struct fs_manual *manual, struct fs_buffer *out)
{
	fs_buffer_puts(out, manual->command);
	for (size_t i = 0; i < FS_MANUAL_OPERANDS_MAX && manual->operands[i]; i++)
		fs_buffer_printf(out, " %s", manual->operands[i]);
}

void fs_manual_put_usage(const struct fs_manual *manual, const char *first, const char *later,
			 struct fs_buffer *out)
{
	if (!manual->usage) {
		fs_buffer_printf(out, "%s%s ", first, manual->program);
		fs_manual_put_synopsis(manual, out);
		fs_buffer_puts(out, " [OPTION]...\n");
		return;
	}
	for (const char *line = manual->usage; *line; line += strspn(line, "\n")) {
		int length = (int)strcspn(line, "\n");
		fs_buffer_printf(out, "%s%s %s%s%.*s\n", line == manual->usage ? first : later,
				 manual->program, manual->command ?: "", manual->command ? " " : "", length,
				 line);
		line += length;
	}
}

void fs_manual_put_examples(const struct fs_manual *manual, struct fs_buffer *out)
{
	for (const char *line = manual->examples; *line; line += strspn(line, "\n")) {
		int length = (int)strcspn(line, "\n");
		if (*line == ' ')
			fs_buffer_printf(out, "  %.*s\n", length, line);
		else
			fs_buffer_printf(out, "  %s %.*s\n", manual->program, length, line);
		line += length;
	}
}

void fs_manual_put_meaning(const struct fs_option *row, struct fs_buffer *out)
{
	fs_buffer_printf(out, "%s%s", row->help, row->type == FS_TYPE_LIST ? " (repeatable)" : "");
	if (row->preset)
		fs_buffer_printf(out, " (default %s)", row->preset);
}

/* Ends the line that began at `start` with `text`, which is broken between words and lined up at `margin`. */
static void put_beside(struct fs_buffer *out, size_t start, size_t margin, const char *text)
{
	size_t column = out->size - start;
	for (bool first = true; *text; text += strspn(text, " "), first = false) {
		size_t length = strcspn(text, " ");
		if (first ? column + 2 > margin : column + 1 + length > WIDTH) {
			fs_buffer_puts(out, "\n");
			column = 0;
		}
		size_t gap = column < margin ? margin - column : 1;
		fs_buffer_printf(out, "%*s%.*s", (int)gap, "", (int)length, text);
		column += gap + length;
		text += length;
	}
	fs_buffer_puts(out, "\n");
}

static void put_option(const struct fs_option *row, struct fs_buffer *out)
{
	size_t start = out->size;
	fs_buffer_puts(out, "  ");
	if (row->letter)
		fs_buffer_printf(out, "-%c, ", row->letter);
	fs_buffer_printf(out, "--%s%s%s", row->name, row->arg ? " " : "", row->arg ?: "");
	FS_AUTO(buffer) struct fs_buffer meaning = { 0 };
	fs_manual_put_meaning(row, &meaning);
	out->failed |= meaning.failed;
	put_beside(out, start, MEANING_COLUMN, fs_buffer_text(&meaning));
}

void fs_manual_put_help(const struct fs_manual *manual, struct fs_buffer *out)
{
	fs_manual_put_usage(manual, "Usage: ", "       ", out);
	fs_buffer_printf(out, "\n%s\n", manual->description);
	for (size_t i = 0; i < manual->command_count; i++) {
		const struct fs_manual *command = &manual->commands[i];
		if (command->heading)
			fs_buffer_printf(out, "\n%s:\n", command->heading);
		size_t start = out->size;
		fs_buffer_puts(out, "  ");
		fs_manual_put_synopsis(command, out);
		put_beside(out, start, SUMMARY_COLUMN, command->summary);
	}
	for (size_t i = 0, shown = 0; i < FS_MANUAL_TABLES_MAX; i++) {
		struct fs_options options = { 0 };
		fs_manual_options(manual, i + 1, &options);
		if (options.rows[shown])
			fs_buffer_printf(out, "\n%s:\n", manual->tables[i].title);
		while (options.rows[shown])
			put_option(options.rows[shown++], out);
	}
	if (manual->notes)
		fs_buffer_printf(out, "\n%s\n", manual->notes);
	fs_buffer_printf(out, "\nExample%s:\n", strchr(manual->examples, '\n') ? "s" : "");
	fs_manual_put_examples(manual, out);
}

static void put_key(const struct fs_option *row, struct fs_buffer *out)
{
	FS_AUTO(buffer) struct fs_buffer meaning = { 0 };
	FS_AUTO(buffer) struct fs_buffer lines = { 0 };
	fs_manual_put_meaning(row, &meaning);
	put_beside(&lines, 0, strlen("# "), fs_buffer_text(&meaning));
	out->failed |= meaning.failed || lines.failed;
	fs_buffer_puts(out, "\n");
	for (char *rest = (char *)lines.data, *line; (line = fs_text_next_line(&rest));)
		fs_buffer_printf(out, "# %s\n", fs_text_trim(line));
	fs_buffer_printf(out, "#%s = %s\n", row->name, row->preset ?: row->arg ?: "true");
}

void fs_manual_put_config(const struct fs_manual *manual, struct fs_buffer *out)
{
	struct fs_options options = { 0 };
	fs_manual_options(manual, FS_MANUAL_TABLES_MAX, &options);
	fs_buffer_printf(out, "# Every config key of %s. To set one, remove its '#'.\n", manual->program);
	for (const struct fs_option *const *row = options.rows; *row; row++)
		if (!(*row)->command_line_only)
			put_key(*row, out);
}

struct fs_error *fs_manual_print_help(const struct fs_manual *manual)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_manual_put_help(manual, &text);
	FS_TRY(fs_buffer_check(&text));
	return fs_write_output(text.data, text.size);
}
