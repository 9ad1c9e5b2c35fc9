#include "cli/commands/completion.h"
#include "cli/commands/invocation.h"
#include "cli/commands/manual.h"
#include "cli/commands/range.h"
#include "cli/commands/suggest.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/manual/hidden.h"

/* In the order of --help, where manual.c gives each group a heading. */
// clang-format off
static const struct fs_command *const commands[] = {
	&fs_overview_command,
	&fs_hosts_command,
	&fs_top_command,
	&fs_stacks_command,
	&fs_callers_command,
	&fs_callees_command,
	&fs_diff_command,
	&fs_releases_command,
	&fs_outliers_command,
	&fs_flame_command,
	&fs_export_command,
	&fs_crashes_command,
	&fs_crash_command,
	&fs_exceptions_command,
	&fs_memory_command,
	&fs_alerts_command,
	&fs_symbols_command,

	&fs_resolve_command,
	&fs_mute_command,
	&fs_unmute_command,
	&fs_note_command,
	&fs_baseline_command,

	&fs_sample_command,
	&fs_threads_command,
	&fs_catch_command,
	&fs_heap_command,
	&fs_ps_command,

	&fs_login_command,
	&fs_token_command,
	&fs_doctor_command,
	&fs_completion_command,
};
// clang-format on

/* Whether `value` belongs to an option that only some commands have, which stands before its command. */
static bool is_value_of(const char *option, const char *value)
{
	bool takes_one = false;
	for (size_t i = 0; i < FS_COUNT(commands); i++) {
		if (fs_equal(value, commands[i]->name))
			return false;
		for (const struct fs_option *row = commands[i]->options; row && row->name; row++)
			takes_one |= row->arg && fs_equal(row->name, option);
	}
	return takes_one;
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
		const char *name = argv[i] + strspn(argv[i], "-");
		int index = fs_options_find(&options, name);
		i += index >= 0 ? options.rows[index]->arg != NULL
				: i + 1 < argc && is_value_of(name, argv[i + 1]);
	}
	return NULL;
}

static struct fs_error *find_command(const char *name, const struct fs_command **ret)
{
	static const char *const synonyms[][2] = { { "status", "overview" },
						   { "leak", "memory" },
						   { "leaks", "memory" },
						   { "cpu", "top" },
						   { "flamegraph", "flame" } };
	struct fs_nearest nearest = { .typed = name };
	for (size_t i = 0; i < FS_COUNT(commands); i++) {
		if (fs_equal(name, commands[i]->name)) {
			*ret = commands[i];
			return NULL;
		}
		fs_nearest_offer(&nearest, commands[i]->name);
	}
	for (size_t i = 0; i < FS_COUNT(synonyms); i++)
		nearest.name = fs_equal(name, synonyms[i][0]) ? synonyms[i][1] : nearest.name;
	if (nearest.name)
		return fs_error_new(FS_USAGE, "unknown command '%s' (did you mean %s?)", name, nearest.name);
	return fs_error_remedy(fs_error_new(FS_USAGE, "unknown command '%s'", name),
			       "see '" FS_CLI_NAME " --help'");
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
	if (given < wanted && *command->operands[given] != '[')
		return fs_error_new(FS_USAGE, "%s is missing; fix: give it, as in " FS_CLI_NAME " %s",
				    command->operands[given], command->example);
	if (given && !wanted && !command->takes_no_filters)
		return fs_error_new(FS_USAGE, "unexpected argument '%s'; fix: for a service give --service%s",
				    invocation->operands.items[0],
				    command == &fs_crashes_command ? "; for one crash run '" FS_CLI_NAME
								     " crash ID'"
								   : "");
	if (given > wanted)
		return fs_error_new(FS_USAGE,
				    "unexpected argument '%s'; fix: see '" FS_CLI_NAME " %s --help'",
				    invocation->operands.items[wanted], command->name);
	return NULL;
}

/* A command's own option hides a common one of its name, but not in the config file. */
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

static struct fs_error *run(struct fs_invocation *invocation, struct fs_options *options)
{
	if (options->words.count)
		FS_TRY(take_operands(invocation, options));
	FS_TRY(reveal_common_options(options));
	if (!invocation->needs_no_server)
		FS_TRY(fs_invocation_complete(invocation, options));
	FS_TRY(fs_range_settle(invocation->arena, &invocation->since, &invocation->until));
	return invocation->command->run(invocation);
}

struct fs_error *fs_cli_run(int argc, char **argv, int *ret_status)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_invocation invocation = { .arena = &arena, .duration = -1 };
	struct fs_manual manual;
	FS_TRY(fs_cli_manual(&arena, commands, FS_COUNT(commands), &manual));
	if (fs_is_hidden_command(argc, argv))
		return fs_run_hidden_command(&manual, argc, argv, fs_cli_offer_values);
	/* "help top" is "top --help". */
	bool asks_help = argc > 1 && fs_equal(argv[1], "help");
	const char *word = find_word(argc - asks_help, argv + asks_help);
	invocation.command = &fs_overview_command;
	if (word)
		FS_TRY(find_command(word, &invocation.command));
	const struct fs_command *command = invocation.command;

	struct fs_options options = { .settings = &invocation, .arena = &arena };
	if (command->options)
		fs_options_add(&options, command->options);
	if (!command->takes_no_filters)
		fs_options_add(&options, fs_filter_options);
	fs_options_add(&options, fs_common_options);
	invocation.limit = command->default_limit;
	FS_TRY(fs_options_parse(&options, argc, argv));

	if (invocation.version) {
		static const char version[] = FS_CLI_NAME " " FS_VERSION "\n";
		FS_TRY(fs_write_output(version, strlen(version)));
	} else if (!word && (invocation.help || asks_help)) {
		FS_TRY(fs_manual_print_help(&manual));
	} else if (invocation.help || asks_help) {
		FS_TRY(fs_manual_print_help(fs_manual_command(&manual, command->name)));
	} else {
		struct fs_error *error = run(&invocation, &options);
		/* Somebody who has never logged in needs the list of commands. */
		if (argc == 1 && error && error->code == FS_UNAUTHENTICATED && !invocation.token_file) {
			fs_error_free(error);
			return fs_manual_print_help(&manual);
		}
		FS_TRY(fs_suggest(&invocation, options.words.count > 1 ? options.words.items[1] : NULL,
				  error));
	}
	*ret_status = invocation.exit_status;
	return NULL;
}
