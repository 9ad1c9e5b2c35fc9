#include "common/base/options.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>

#include "common/base/text.h"

enum {
	FIRST_LONG = 256
};

void fs_options_add(struct fs_options *options, const struct fs_option *table)
{
	size_t count = 0;
	while (options->rows[count])
		count++;
	for (; table->name; table++) {
		assert(count < FS_OPTIONS_MAX);
		if (fs_options_find(options, table->name) < 0)
			options->rows[count++] = table;
	}
}

struct fs_error *fs_strings_add(struct fs_strings *list, struct fs_arena *arena, const char *text)
{
	const char **items;
	FS_NEED(FS_ARENA_NEW(arena, items, list->count + 2));
	for (size_t i = 0; i < list->count; i++)
		items[i] = list->items[i];
	FS_NEED(items[list->count] = fs_arena_strdup(arena, text));
	*list = (struct fs_strings){ items, list->count + 1 };
	return NULL;
}

int fs_choice_find(const char *choices, const char *value)
{
	for (int position = 0; *choices; position++) {
		size_t length = strcspn(choices, "|");
		if (strlen(value) == length && strncasecmp(choices, value, length) == 0)
			return position;
		choices += length + (choices[length] == '|');
	}
	return -1;
}

const char *fs_choice_suggest(const char *choices, const char *value, char text[static FS_SUGGESTION_MAX])
{
	struct fs_nearest nearest = { .typed = value };
	char list[256];
	snprintf(list, sizeof list, "%s", choices);
	for (char *rest = list, *choice; (choice = strsep(&rest, "|"));)
		fs_nearest_offer(&nearest, choice);
	*text = '\0';
	if (nearest.name)
		snprintf(text, FS_SUGGESTION_MAX, " (did you mean %s?)", nearest.name);
	return text;
}

static struct fs_error *set_flag(const char *value, bool *field)
{
	int position = fs_choice_find("false|true|no|yes|off|on|0|1", value);
	if (position < 0)
		return fs_error_new(FS_USAGE, "'%s' is neither true nor false", value);
	*field = position % 2;
	return NULL;
}

static struct fs_error *set_choice(const struct fs_option *option, const char *value, unsigned *field)
{
	int position = option->arg ? fs_choice_find(option->arg, value) : -1;
	char hint[FS_SUGGESTION_MAX];
	if (position < 0)
		return fs_error_new(FS_USAGE, "'%s' is not one of %s%s", value, option->arg,
				    fs_choice_suggest(option->arg ?: "", value, hint));
	*field = (unsigned)position;
	return NULL;
}

static const char *format_bound(const struct fs_option *option, uint64_t bound,
				char text[static FS_TIME_TEXT_MAX])
{
	if (option->type == FS_TYPE_DURATION)
		return fs_format_duration((int64_t)bound, text);
	const char *unit = " KMGT";
	for (; option->type == FS_TYPE_SIZE && bound && bound % 1024 == 0 && unit[1]; unit++)
		bound /= 1024;
	snprintf(text, FS_TIME_TEXT_MAX, "%" PRIu64 "%.*s", bound, *unit != ' ', unit);
	return text;
}

static struct fs_error *set_number(const struct fs_option *option, const char *value, uint64_t *field)
{
	uint64_t number = 0;
	if (option->type == FS_TYPE_SIZE)
		FS_TRY(fs_parse_size(value, &number));
	else if (option->type == FS_TYPE_DURATION)
		FS_TRY(fs_parse_duration(value, (int64_t *)&number));
	else if (!fs_parse_uint(value, &number))
		return fs_error_new(FS_USAGE, "'%s' is not a whole number of 0 or more", value);
	char low[FS_TIME_TEXT_MAX], high[FS_TIME_TEXT_MAX];
	if (number < option->min || number > option->max)
		return fs_error_new(FS_USAGE, "%s is out of range; fix: choose from %s to %s", value,
				    format_bound(option, option->min, low),
				    format_bound(option, option->max, high));
	*field = number;
	return NULL;
}

struct fs_error *fs_option_set(const struct fs_option *option, const char *value, void *settings,
			       struct fs_arena *arena)
{
	void *field = (char *)settings + option->offset;
	if (!*value)
		return fs_error_new(FS_USAGE, "the value is empty");
	if (option->check)
		FS_TRY(option->check(value));
	switch (option->type) {
	case FS_TYPE_FLAG:
		return set_flag(value, field);
	case FS_TYPE_TEXT:
		FS_NEED(*(const char **)field = fs_arena_strdup(arena, value));
		return NULL;
	case FS_TYPE_LIST:
		return fs_strings_add(field, arena, value);
	case FS_TYPE_CHOICE:
		return set_choice(option, value, field);
	default:
		return set_number(option, value, field);
	}
}

int fs_options_find(const struct fs_options *options, const char *name)
{
	char spelled[64];
	snprintf(spelled, sizeof spelled, "%s", name);
	for (char *at = spelled; (at = strchr(at, '_'));)
		*at = '-';
	for (int i = 0; options->rows[i]; i++)
		if (strcasecmp(options->rows[i]->name, spelled) == 0)
			return i;
	return -1;
}

const char *fs_options_suggest(const struct fs_options *options, const char *name, const char *prefix)
{
	struct fs_nearest nearest = { .typed = name };
	for (const struct fs_option *const *row = options->rows; *row; row++)
		fs_nearest_offer(&nearest, (*row)->name);
	const char *text =
		nearest.name ? fs_arena_printf(options->arena, " (did you mean %s%s?)", prefix, nearest.name)
			     : NULL;
	return text ? text : "";
}

static struct fs_error *unknown_option(const struct fs_options *options, const char *argument)
{
	char typed[64];
	snprintf(typed, sizeof typed, "%.*s", (int)strcspn(argument, "="), argument);
	const char *name = typed + strspn(typed, "-");
	int index = fs_options_find(options, name);
	if (index >= 0 && !options->rows[index]->arg && strchr(argument, '='))
		return fs_error_new(FS_USAGE, "%s takes no value", typed);
	return fs_error_remedy(
		fs_error_new(FS_USAGE, "unknown option %s%s", typed, fs_options_suggest(options, name, "--")),
		"see --help");
}

/* Takes what getopt_long made of `argument`. */
static struct fs_error *take_argument(struct fs_options *options, int found, const char *argument)
{
	if (found == 1)
		return fs_strings_add(&options->words, options->arena, optarg);
	if (found == ':')
		return fs_error_remedy(fs_error_new(FS_USAGE, "%s needs a value", argument), "see --help");
	for (int i = 0; options->rows[i]; i++) {
		const struct fs_option *row = options->rows[i];
		/* An abbreviation would stop working on the day that an option is added, so none is accepted.
		 */
		bool spelled_out = found == FIRST_LONG + i && fs_starts_with(argument + 2, row->name);
		if (!spelled_out && found != row->letter)
			continue;
		options->given |= UINT64_C(1) << i;
		struct fs_error *error =
			fs_option_set(row, row->arg ? optarg : "true", options->settings, options->arena);
		return error ? fs_error_wrap(error, "--%s", row->name) : NULL;
	}
	return unknown_option(options, argument);
}

struct fs_error *fs_options_parse(struct fs_options *options, int argc, char **argv)
{
	struct option longs[FS_OPTIONS_MAX + 1] = { 0 };
	char letters[2 * FS_OPTIONS_MAX + 3] = "-:"; /* keep the order, and report a missing value */
	char *letter = letters + 2;
	for (int i = 0; options->rows[i]; i++) {
		const struct fs_option *row = options->rows[i];
		longs[i] = (struct option){ row->name, row->arg != NULL, NULL, FIRST_LONG + i };
		if (row->letter)
			*letter++ = row->letter;
		if (row->letter && row->arg)
			*letter++ = ':';
		if (row->preset)
			FS_TRY(fs_option_set(row, row->preset, options->settings, options->arena));
	}
	optind = 0;
	for (int at = 1; at < argc; at = optind) {
		if (fs_equal(argv[at], "--")) {
			options->after_dashes = &argv[at + 1];
			break;
		}
		FS_TRY(take_argument(options, getopt_long(argc, argv, letters, longs, NULL), argv[at]));
	}
	return NULL;
}
