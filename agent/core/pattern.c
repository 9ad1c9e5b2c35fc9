#include "agent/core/pattern.h"

#include "common/base/text.h"

#define SPACES " \t\n\v\f\r"
#define OUR_WORDS " " FS_CORE_COMMAND " " FS_CORE_RUN " "
/* Process and thread as we see them, the process as it sees itself, the signal, the dump mode, a pidfd. */
#define OWN_LETTERS "PIpsdF"
/* The limit on a core's size. */
#define FILE_LETTERS "c"

static bool uses(const char *pattern, char letter)
{
	for (const char *at = strchr(pattern, '%'); at && at[1]; at = strchr(at + 2, '%'))
		if (at[1] == letter)
			return true;
	return false;
}

/* Each value stands behind its letter, as a kernel that lacks a specifier expands it to nothing. */
struct fs_error *fs_pattern_compose(const char *executable, const char *previous, struct fs_buffer *out)
{
	if (strpbrk(executable, SPACES "%"))
		return fs_error_remedy(
			fs_error_new(FS_USAGE,
				     "the kernel cannot run %s, whose path has a space or a percent sign",
				     executable),
			"copy the agent to /usr/local/bin, and install from there");
	fs_buffer_printf(out, "|%s " FS_CORE_COMMAND " " FS_CORE_RUN, executable);
	for (const char *letter = "PIpsdFciugtCabjklmnoqrvwxyzABDGHJKLMNOQRSTUVWXYZhEfe"; *letter; letter++)
		if (strchr(OWN_LETTERS, *letter) || uses(previous, *letter) ||
		    (*previous != '|' && strchr(FILE_LETTERS, *letter)))
			fs_buffer_printf(out, " %c%%%c", *letter, *letter);
	FS_TRY(fs_buffer_check(out));
	if (out->size <= FS_PATTERN_MAX)
		return NULL;
	return fs_error_remedy(
		fs_error_new(FS_LIMIT, "the core pattern would be %zu bytes longer than the kernel allows",
			     out->size - FS_PATTERN_MAX),
		"copy the agent to a shorter path, such as /usr/local/bin, and install from there");
}

bool fs_pattern_is_ours(const char *pattern)
{
	return *pattern == '|' && fs_starts_with(pattern + strcspn(pattern, " "), OUR_WORDS);
}

struct fs_specifiers fs_specifiers_parse(char *const *arguments)
{
	struct fs_specifiers specifiers = { 0 };
	for (; *arguments; arguments++) {
		unsigned char letter = (unsigned char)**arguments;
		if (letter && letter < FS_COUNT(specifiers.values) && !specifiers.values[letter])
			specifiers.values[letter] = *arguments + 1;
	}
	return specifiers;
}

static const char *value_of(const struct fs_specifiers *specifiers, char letter)
{
	unsigned char index = (unsigned char)letter;
	return index < FS_COUNT(specifiers->values) && specifiers->values[index] ? specifiers->values[index]
										 : "";
}

uint64_t fs_specifier_number(const struct fs_specifiers *specifiers, char letter)
{
	uint64_t number = 0;
	return fs_parse_uint(value_of(specifiers, letter), &number) ? number : 0;
}

static void expand(const char *text, size_t length, const struct fs_specifiers *specifiers,
		   struct fs_buffer *out)
{
	for (size_t i = 0; i < length; i++) {
		if (text[i] != '%')
			fs_buffer_append(out, &text[i], 1);
		else if (++i < length)
			fs_buffer_puts(out, text[i] == '%' ? "%" : value_of(specifiers, text[i]));
	}
}

struct fs_error *fs_pattern_expand_command(struct fs_arena *arena, const char *pattern,
					   const struct fs_specifiers *specifiers, struct fs_strings *out)
{
	for (const char *word = pattern + 1; *(word += strspn(word, SPACES)); word += strcspn(word, SPACES)) {
		FS_AUTO(buffer) struct fs_buffer argument = { 0 };
		expand(word, strcspn(word, SPACES), specifiers, &argument);
		FS_TRY(fs_buffer_check(&argument) ?: fs_strings_add(out, arena, fs_buffer_text(&argument)));
	}
	return out->count ? NULL : fs_error_new(FS_MALFORMED, "the previous core pattern names no program");
}

void fs_pattern_expand_file(const char *pattern, const struct fs_specifiers *specifiers, bool uses_pid,
			    struct fs_buffer *out)
{
	expand(pattern, strlen(pattern), specifiers, out);
	if (uses_pid && !uses(pattern, 'p'))
		fs_buffer_printf(out, ".%s", value_of(specifiers, 'p'));
}
