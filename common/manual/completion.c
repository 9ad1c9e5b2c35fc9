#include "common/manual/completion.h"

#include <ctype.h>

#include "common/base/text.h"

static bool is_plain(const char *word)
{
	for (const char *at = word; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(at == word ? "-_./" : "-_./:@+=,", *at))
			return false;
	return *word;
}

void fs_completion_offer(struct fs_completion *completion, const char *word, const char *meaning)
{
	if (!fs_starts_with(word, completion->typed) || !is_plain(word))
		return;
	fs_buffer_printf(&completion->out, "%s%s\t", completion->lead, word);
	fs_text_escape(&completion->out, meaning);
	fs_buffer_puts(&completion->out, "\n");
}

void fs_completion_offer_choices(struct fs_completion *completion, const char *choices)
{
	while (*(choices += strspn(choices, "[]| "))) {
		char word[64];
		size_t length = strcspn(choices, "[]| ");
		snprintf(word, sizeof word, "%.*s", (int)length, choices);
		if (isalnum((unsigned char)*word) && !isupper((unsigned char)*word))
			fs_completion_offer(completion, word, "");
		choices += length;
	}
}

static void offer_value(struct fs_completion *completion, const char *name)
{
	completion->value_name = name;
	if (strstr(name, "FILE") || fs_equal(name, "PATH"))
		fs_buffer_puts(&completion->out, ":files\n");
	else if (fs_equal(name, "DIR"))
		fs_buffer_puts(&completion->out, ":directories\n");
	else if (fs_equal(name, "TIME"))
		fs_completion_offer_choices(completion, "15m|1h|1d|today|yesterday|now");
	else
		fs_completion_offer_choices(completion, name);
	if (completion->offer_values)
		completion->offer_values(completion);
}

static void offer_options(struct fs_completion *completion, const struct fs_options *options)
{
	for (const struct fs_option *const *row = options->rows; *row; row++) {
		char word[64];
		snprintf(word, sizeof word, "--%s", (*row)->name);
		fs_completion_offer(completion, word, (*row)->help);
	}
}

/* The row that an argument names, if that takes a value. */
static const struct fs_option *find_valued(const struct fs_options *options, const char *word, size_t length)
{
	for (const struct fs_option *const *row = options->rows; *row && *word == '-'; row++) {
		bool by_letter = length == 2 && word[1] == (*row)->letter;
		bool by_name = length == 2 + strlen((*row)->name) && word[1] == '-' &&
			       fs_starts_with(word + 2, (*row)->name);
		if ((*row)->arg && (by_letter || by_name))
			return *row;
	}
	return NULL;
}

/* Where the words before the last have led. */
struct position {
	const struct fs_manual *manual;
	struct fs_options options;
	const struct fs_option *awaits_value;
	size_t operands;
};

static struct position enter(const struct fs_manual *manual)
{
	struct position position = { .manual = manual };
	fs_manual_options(manual, FS_MANUAL_TABLES_MAX, &position.options);
	return position;
}

static void step(struct position *position, const char *word)
{
	const struct fs_manual *manual = position->manual, *command = fs_manual_command(manual, word);
	if (position->awaits_value)
		position->awaits_value = NULL;
	else if (*word == '-')
		position->awaits_value = find_valued(&position->options, word, strlen(word));
	else if (command)
		*position = enter(command);
	else if (!manual->command_count || !fs_equal(word, "help"))
		position->operands++;
}

static void offer_operand(struct fs_completion *completion, const struct position *position)
{
	const struct fs_manual *manual = position->manual;
	for (size_t i = 0; !position->operands && i < manual->command_count; i++)
		fs_completion_offer(completion, manual->commands[i].command, manual->commands[i].summary);
	const char *last = manual->operands[FS_MANUAL_OPERANDS_MAX - 1] ?: "";
	const char *name = position->operands < FS_MANUAL_OPERANDS_MAX ? manual->operands[position->operands]
			   : strstr(last, "FILE")		       ? last
								       : NULL;
	if (name)
		offer_value(completion, position->operands ? name : manual->verbs ?: name);
	else if (manual->command_count < 2) /* they would drown a list of commands */
		offer_options(completion, &position->options);
}

void fs_complete(const struct fs_manual *manual, struct fs_completion *completion)
{
	struct position position = enter(manual);
	size_t last = completion->word_count - 1;
	for (size_t i = 0; i < last; i++) {
		if (!position.awaits_value && fs_equal(completion->words[i], "--")) {
			fs_buffer_puts(&completion->out, i + 1 == last ? ":commands\n" : ":files\n");
			return;
		}
		step(&position, completion->words[i]);
	}
	const char *word = completion->words[last];
	completion->lead = "";
	completion->typed = word;
	completion->option = position.awaits_value;
	char lead[64];
	size_t length = strcspn(word, "=");
	if (!completion->option && word[length] &&
	    (completion->option = find_valued(&position.options, word, length))) {
		snprintf(lead, sizeof lead, "%.*s=", (int)length, word);
		completion->lead = lead;
		completion->typed = word + length + 1;
	}
	if (completion->option)
		offer_value(completion, completion->option->arg);
	else if (*word == '-')
		offer_options(completion, &position.options);
	else
		offer_operand(completion, &position);
	completion->lead = "";
}
