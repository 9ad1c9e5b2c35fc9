#include "cli/commands/invocation.h"
#include "common/base/text.h"

static const struct fs_command *const commands[] = {
	&fs_hosts_command,	&fs_top_command,     &fs_stacks_command,   &fs_callers_command,
	&fs_callees_command,	&fs_diff_command,    &fs_releases_command, &fs_outliers_command,
	&fs_flame_command,	&fs_export_command,  &fs_crashes_command,  &fs_crash_command,
	&fs_exceptions_command, &fs_memory_command,  &fs_resolve_command,  &fs_mute_command,
	&fs_unmute_command,	&fs_note_command,    &fs_baseline_command, &fs_alerts_command,
	&fs_sample_command,	&fs_threads_command, &fs_catch_command,	   &fs_heap_command,
	&fs_ps_command,		&fs_doctor_command,
};

enum {
	SYNOPSIS_MAX = 64
};

/* The name and the operands. Returns `text`. */
static const char *synopsis(const struct fs_command *command, char text[static SYNOPSIS_MAX])
{
	int used = snprintf(text, SYNOPSIS_MAX, "%s", command->name);
	for (size_t i = 0; i < FS_OPERANDS_MAX && command->operands[i]; i++)
		used += snprintf(text + used, SYNOPSIS_MAX - (size_t)used, " %s", command->operands[i]);
	return text;
}

static void print_overview(void)
{
	puts("Usage: " FS_CLI_NAME " COMMAND [OPTION]...\n\n"
	     "Asks a fleetstack aggregator where the fleet's CPU goes, and what crashes, and\n"
	     "inspects live processes.\n");
	char text[SYNOPSIS_MAX];
	for (size_t i = 0; i < FS_COUNT(commands); i++)
		printf("  %-15s%s\n", synopsis(commands[i], text), commands[i]->summary);
	struct fs_options options = { 0 };
	fs_options_add(&options, fs_common_options);
	puts("\nOptions of every command:");
	fs_options_print_help(&options, stdout);
	puts("\n'" FS_CLI_NAME " COMMAND --help' tells more.");
}

static void print_help(const struct fs_command *command, const struct fs_options *options)
{
	char span[FS_TIME_TEXT_MAX], text[SYNOPSIS_MAX];
	printf("Usage: " FS_CLI_NAME " %s [OPTION]...\n\n%s\n", synopsis(command, text),
	       command->description);
	if (command->default_span)
		printf("By default: --since %s --limit %u.\n",
		       fs_format_duration(command->default_span, span), command->default_limit);
	putchar('\n');
	fs_options_print_help(options, stdout);
	printf("\nExample:\n  " FS_CLI_NAME " %s\n", command->example);
}

/* The first argument that is neither an option nor an option's value; NULL if there is none. */
static const char *find_word(int argc, char **argv)
{
	struct fs_options options = { 0 };
	fs_options_add(&options, fs_common_options);
	fs_options_add(&options, fs_filter_options);
	for (int i = 1; i < argc; i++) {
		if (argv[i][0] != '-')
			return argv[i];
		int index = fs_options_find(&options, argv[i] + strspn(argv[i], "-"));
		i += index >= 0 && options.rows[index]->arg;
	}
	return NULL;
}

static struct fs_error *find_command(const char *name, const struct fs_command **ret)
{
	const struct fs_command *nearest = NULL;
	size_t least = SIZE_MAX;
	for (size_t i = 0; i < FS_COUNT(commands); i++) {
		size_t distance = fs_text_slip(name, commands[i]->name);
		nearest = distance < least ? commands[i] : nearest;
		least = FS_MIN(distance, least);
	}
	if (!nearest)
		return fs_error_remedy(fs_error_new(FS_USAGE, "unknown command '%s'", name),
				       "see '" FS_CLI_NAME " --help'");
	if (!fs_equal(name, nearest->name))
		return fs_error_new(FS_USAGE, "unknown command '%s' (did you mean %s?)", name, nearest->name);
	*ret = nearest;
	return NULL;
}

static struct fs_error *take_operands(struct fs_invocation *invocation, struct fs_options *options)
{
	const struct fs_command *command = invocation->command;
	if (command->take_words)
		return command->take_words(
			invocation,
			&(struct fs_strings){ options->words.items + 1, options->words.count - 1 },
			options->after_dashes);
	for (char **word = options->after_dashes; word && *word; word++)
		FS_TRY(fs_strings_add(&options->words, options->arena, *word));
	invocation->operands = (struct fs_strings){ options->words.items + 1, options->words.count - 1 };
	size_t given = invocation->operands.count, wanted = 0;
	while (wanted < FS_OPERANDS_MAX && command->operands[wanted])
		wanted++;
	char text[SYNOPSIS_MAX];
	if (given < wanted && *command->operands[given] != '[')
		return fs_error_new(FS_USAGE, "%s is missing; fix: run '" FS_CLI_NAME " %s'",
				    command->operands[given], synopsis(command, text));
	if (given > wanted)
		return fs_error_new(FS_USAGE,
				    "unexpected argument '%s'; fix: see '" FS_CLI_NAME " %s --help'",
				    invocation->operands.items[wanted], command->name);
	return NULL;
}

/* A command's own option hides a common one of that name, on the command line. */
static void add_common_options(struct fs_options *options)
{
	size_t count = 0;
	while (options->rows[count])
		count++;
	for (const struct fs_option *row = fs_common_options; row->name; row++)
		if (fs_options_find(options, row->name) < 0)
			options->rows[count++] = row;
}

/* In the config file the name keeps its common meaning. */
static struct fs_error *reveal_common_options(struct fs_options *options)
{
	for (const struct fs_option *row = fs_common_options; row->name; row++) {
		int index = fs_options_find(options, row->name);
		if (index < 0 || options->rows[index] == row)
			continue;
		options->rows[index] = row;
		options->given &= ~(UINT64_C(1) << index);
		if (row->preset)
			FS_TRY(fs_option_set(row, row->preset, options->settings, options->arena));
	}
	return NULL;
}

struct fs_error *fs_cli_run(int argc, char **argv, int *ret_status)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_invocation invocation = { .arena = &arena, .duration = -1 };
	/* "help top" is "top --help". */
	bool asks_help = argc > 1 && fs_equal(argv[1], "help");
	const char *word = find_word(argc - asks_help, argv + asks_help);
	if (word)
		FS_TRY(find_command(word, &invocation.command));
	const struct fs_command *command = invocation.command;

	struct fs_options options = { .settings = &invocation, .arena = &arena };
	if (command && command->options)
		fs_options_add(&options, command->options);
	if (!command || !command->takes_no_filters)
		fs_options_add(&options, fs_filter_options);
	add_common_options(&options);
	invocation.limit = command ? command->default_limit : 0;
	FS_TRY(fs_options_parse(&options, argc, argv));

	if (invocation.version) {
		puts(FS_CLI_NAME " " FS_VERSION);
	} else if (!command && invocation.json && !invocation.help) {
		return fs_error_remedy(fs_error_new(FS_USAGE, "--json needs a command"),
				       "see '" FS_CLI_NAME " --help'");
	} else if (!command) {
		print_overview();
	} else if (invocation.help || asks_help) {
		print_help(command, &options);
	} else {
		FS_TRY(take_operands(&invocation, &options));
		FS_TRY(reveal_common_options(&options));
		if (!invocation.needs_no_server)
			FS_TRY(fs_invocation_complete(&invocation, &options));
		FS_TRY(command->run(&invocation));
	}
	*ret_status = invocation.exit_status;
	return NULL;
}
