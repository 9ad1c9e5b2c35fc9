#include "aggregator/signature/wrapper.h"

#include <ctype.h>
#include <stdio.h>

#include "common/base/text.h"

enum {
	WORD_MAX = 24
};

enum meaning {
	DOOM, /* the word means nothing else */
	STOP,
	CHECK,
	FAILURE,
	ALLOCATOR,
	MEMORY,
	LOG,
	FILLER,
	UNKNOWN,
	MEANING_COUNT
};

/* A change here changes fingerprints: raise FS_RULES_VERSION with it. */
static const char *const vocabulary[UNKNOWN] = {
	[DOOM] = " fatal die panic croak ",
	[STOP] = " abort unreachable bail bailout oom noreturn ",
	[CHECK] = " assert assertion check require ensure verify expect invariant precondition must ",
	[FAILURE] = " fail failed failure error err throw raise terminate exception ",
	[ALLOCATOR] = " malloc calloc realloc reallocarray zalloc strdup strndup memdup ",
	[MEMORY] = " alloc free ",
	[LOG] = " log logger logging syslog ",
	// NOLINTNEXTLINE(bugprone-suspicious-missing-comma)
	[FILLER] = " v f x va msg message impl internal helper core common at with or and errno fmt format"
		   " print printf write emit report flush out of memory mem safe checked exit line expr info"
		   " warn warning debug handler ",
};

static enum meaning look_up(const char *word, size_t length)
{
	char padded[WORD_MAX + 3];
	snprintf(padded, sizeof padded, " %.*s ", (int)length, word);
	enum meaning meaning = DOOM;
	while (meaning < UNKNOWN && !strstr(vocabulary[meaning], padded))
		meaning++;
	return meaning;
}

/* Also as in xmalloc, vlog and fatalf. */
static enum meaning understand(const char *word, size_t length)
{
	enum meaning meaning = look_up(word, length);
	if (meaning == UNKNOWN && length > 3 && strchr("xvze", word[0]))
		meaning = look_up(word + 1, length - 1);
	if (meaning == UNKNOWN && length > 3 && strchr("fvx", word[length - 1]))
		meaning = look_up(word, length - 1);
	return meaning;
}

struct reading {
	unsigned count[MEANING_COUNT], words;
	enum meaning first, last;
	bool has_or, has_short_prefix;
};

/* Words end at anything but a letter, and where a capital follows a small letter. */
static void read_words(const char *at, const char *end, struct reading *reading)
{
	while (at < end) {
		char word[WORD_MAX];
		size_t length = 0;
		for (bool more = isalpha((unsigned char)*at); more && length < sizeof word; at++) {
			word[length++] = (char)tolower((unsigned char)*at);
			more = at + 1 < end && isalpha((unsigned char)at[1]) &&
			       !(islower((unsigned char)at[0]) && isupper((unsigned char)at[1]));
		}
		if (!length) {
			at++;
			continue;
		}
		reading->last = understand(word, length);
		reading->count[reading->last]++;
		reading->has_or |= length == 2 && memcmp(word, "or", 2) == 0;
		if (reading->words++ == 0) {
			reading->first = reading->last;
			reading->has_short_prefix = length <= 3;
		}
	}
}

/* Only the last part of a qualified name counts, and the class too if that is a logger. */
static struct reading read_name(const char *name, bool *ret_qualified)
{
	const char *scope = name, *own = name;
	for (const char *colons; (colons = strstr(own, "::")); own = colons + 2)
		scope = own;
	*ret_qualified = own != name && !fs_starts_with(scope, "(anonymous namespace)");
	struct reading reading = { 0 };
	read_words(scope, own, &reading);
	if (!reading.count[LOG] || reading.count[UNKNOWN])
		reading = (struct reading){ 0 };
	read_words(own, own + strlen(own), &reading);
	return reading;
}

struct fs_wrapper fs_wrapper_judge(const char *name)
{
	bool is_qualified = false;
	const struct reading reading = read_name(name, &is_qualified);
	const unsigned *count = reading.count;
	bool is_plain = !count[UNKNOWN], is_alone = is_plain && !is_qualified;
	/* A project's prefix, as in ngx_log_error. But bounds_check, replay_log and double_free are no
	 * wrappers. */
	bool has_prefix = count[UNKNOWN] == 1 && reading.first == UNKNOWN;
	bool is_phrase = is_plain || (has_prefix && reading.words > 2);
	bool is_prefixed = has_prefix && reading.has_short_prefix;

	if (count[DOOM] || (count[STOP] && (is_plain || has_prefix))) {
		bool does_work = reading.has_or || count[ALLOCATOR] || count[MEMORY];
		bool is_clear =
			is_alone || (count[DOOM] && (is_plain || has_prefix || reading.first == DOOM));
		return (struct fs_wrapper){ "the program's way to give up", is_alone, is_clear && !does_work,
					    is_alone };
	}
	if ((count[ALLOCATOR] && (is_plain || has_prefix)) || (count[MEMORY] && is_alone))
		return (struct fs_wrapper){ "the program's way to allocate", is_alone, false, true };
	if (count[LOG] && (is_phrase || is_prefixed))
		return (struct fs_wrapper){ "the program's way to log", is_alone, false, true };
	if ((count[CHECK] || count[FAILURE]) &&
	    (is_alone || is_prefixed || (is_phrase && reading.words > 1))) {
		bool reports = count[CHECK] && reading.last == FAILURE; /* as in check_failed */
		return (struct fs_wrapper){ "the program's way to check and fail", is_alone && reports,
					    reports, false };
	}
	return (struct fs_wrapper){ 0 };
}
