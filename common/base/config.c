#include "common/base/config.h"

#include <ctype.h>
#include <ini.h>

#include "common/base/file.h"
#include "common/base/text.h"

enum {
	LINE_MAX_BYTES = 8192
};

struct parser {
	struct fs_options *options;
	char *rest;
	int line;
	int set_on_line[FS_OPTIONS_MAX];
	struct fs_error *error; /* stops the parse, so it belongs to `line` */
};

/* inih would cut a long line and read its tail as the next one. */
static char *read_line(char *out, int size, void *context)
{
	struct parser *parser = context;
	char *line = parser->error ? NULL : fs_text_next_line(&parser->rest);
	if (!line)
		return NULL;
	parser->line++;
	if (snprintf(out, (size_t)size, "%s\n", line) < size)
		return out;
	parser->error = fs_error_new(FS_USAGE, "the line is longer than %d bytes", LINE_MAX_BYTES);
	return NULL;
}

/* Removes the quotes round a value and a comment behind it. */
static struct fs_error *unquote(char *value, const char **ret)
{
	if (fs_starts_with(value, "“") || fs_starts_with(value, "‘"))
		return fs_error_remedy(fs_error_new(FS_USAGE, "the value is in curly quotes"),
				       "use \" or none");
	if (*value == '"' || *value == '\'') {
		char *close = strchr(value + 1, *value);
		const char *behind = close ? close + 1 + strspn(close + 1, " \t") : NULL;
		if (!behind || !strchr("#;", *behind))
			return fs_error_new(FS_USAGE, "the quotes do not enclose the whole value");
		*close = '\0';
		*ret = value + 1;
		return NULL;
	}
	for (char *at = value; *at; at++) {
		if (strchr("#;", *at) && (at == value || strchr(" \t", at[-1]))) {
			*at = '\0';
			break;
		}
	}
	*ret = fs_text_trim(value);
	return NULL;
}

static struct fs_error *set_value(const struct fs_options *options, int index, const char *text)
{
	const char *value = "";
	char *copy = fs_arena_strdup(options->arena, text);
	FS_NEED(copy);
	FS_TRY(unquote(copy, &value));
	/* As the shell would for an argument. */
	if (fs_starts_with(value, "~/") && getenv("HOME"))
		FS_NEED(value = fs_arena_printf(options->arena, "%s%s", getenv("HOME"), value + 1));
	const struct fs_option *row = options->rows[index];
	void *settings = options->settings;
	/* A key that an argument hides is still checked, into settings that nobody reads. */
	if (options->given >> index & 1)
		FS_NEED(settings =
				fs_arena_alloc(options->arena, 1, row->offset + sizeof(struct fs_strings)));
	return fs_option_set(row, value, settings, options->arena);
}

static struct fs_error *set_key(struct parser *parser, const char *section, const char *key,
				const char *value)
{
	const struct fs_options *options = parser->options;
	if (*section)
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "'%s' is in the unknown section [%s]", key, section),
			"remove the section's line");
	int index = fs_options_find(options, key);
	if (index < 0 && strpbrk(key, " \t")) /* inih has split it at the colon of a URL */
		return fs_error_new(FS_USAGE, "expected 'key = value'");
	if (index < 0)
		return fs_error_new(FS_USAGE, "unknown key '%s'%s", key,
				    fs_options_suggest(options, key, ""));
	const struct fs_option *row = options->rows[index];
	if (row->command_line_only)
		return fs_error_new(FS_USAGE, "'%s' works only on the command line, as --%s", key, row->name);
	if (parser->set_on_line[index] && row->type != FS_TYPE_LIST)
		return fs_error_new(FS_USAGE, "'%s' is already set on line %d", key,
				    parser->set_on_line[index]);
	parser->set_on_line[index] = parser->line;
	parser->options->in_config |= UINT64_C(1) << index;
	struct fs_error *error = set_value(options, index, value);
	return error ? fs_error_wrap(error, "%s", row->name) : NULL;
}

static int on_key(void *context, const char *section, const char *key, const char *value)
{
	struct parser *parser = context;
	parser->error = set_key(parser, section, key, value);
	return 1;
}

struct fs_error *fs_config_load(struct fs_options *options, const char *path)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	struct fs_error *error = fs_file_read_text(path, FS_MIB, &text);
	if (error)
		return fs_error_wrap(error, "read the config file");

	/* Debian's inih takes these at run time; its INI_* macros do not reach the shared library. */
	ini_max_line = LINE_MAX_BYTES + 2;
	ini_allow_multiline = false;
	ini_allow_inline_comments = false;
	struct parser parser = { .options = options, .rest = (char *)text.data };
	int bad_line = ini_parse_stream(read_line, &parser, on_key, &parser);
	if (bad_line) {
		fs_error_free(parser.error);
		return fs_error_new(FS_USAGE, "%s:%d: expected 'key = value'", path, bad_line);
	}
	return parser.error ? fs_error_wrap(parser.error, "%s:%d", path, parser.line) : NULL;
}

static bool sets_key(const char *line, const char *key)
{
	for (line += strspn(line, " \t"); *key; line++, key++)
		if (tolower((unsigned char)*line) != *key && !(*line == '_' && *key == '-'))
			return false;
	line += strspn(line, " \t");
	return *line == '=' || *line == ':';
}

struct fs_error *fs_config_set(struct fs_buffer *text, const char *key, const char *value)
{
	const char *quote = !strpbrk(value, " \t#;'\"") ? "" : strchr(value, '"') ? "'" : "\"";
	if (strpbrk(value, "\r\n") || strpbrk(value, quote))
		return fs_error_new(FS_USAGE, "a config file cannot hold '%s'; fix: give it a plainer name",
				    value);
	FS_TRY(fs_buffer_check(text));
	FS_AUTO(buffer) struct fs_buffer old = *text;
	*text = (struct fs_buffer){ 0 };
	char *rest = (char *)old.data;
	for (const char *line; (line = fs_text_next_line(&rest)) && !sets_key(line, key);)
		fs_buffer_printf(text, "%s\n", line);
	fs_buffer_printf(text, "%s = %s%s%s\n", key, quote, value, quote);
	for (const char *line; (line = fs_text_next_line(&rest));)
		if (!sets_key(line, key))
			fs_buffer_printf(text, "%s\n", line);
	return fs_buffer_check(text);
}
