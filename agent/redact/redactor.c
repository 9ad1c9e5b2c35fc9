#include "agent/redact/redactor.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "common/base/text.h"

#define ELLIPSIS "…"
#define BAD_BYTE "\uFFFD"

enum {
	TEXT_MAX = 4096,
	/* Plug-ins read a message into a buffer of their own, and mark no cut. This is the smallest. */
	UNMARKED_CUT_MIN = 700,
	HASH_DIGITS = 12,   /* behind the mark of fs_text_clean */
	STEPS_MAX = 50000,  /* for one rule in one text */
	BYTES_IN_STEP = 16, /* a repeat passes over them without a callout */
	HEAP_KIB_MAX = 2048,
};

/* JSON may escape a slash. */
#define AFTER_SCHEME ":\\\\?/\\\\?/"

static const char *const built_in[] = {
	/* Up to the last @, as people leave @ and / unescaped. Digits before a path are a port. */
	AFTER_SCHEME "[^\\s/:\\[]*+:(?!\\d{1,5}(?:\\\\?/|\\?))\\K\\S+(?=@)",
	/* A token in the user's place. */
	AFTER_SCHEME "\\K[^\\s/:@]{20,}+(?=@)",
	/* A URL inside another. */
	"(?i)%3A%2F%2F(?:(?!%3A|%2F)[^\\s&])*+%3A(?!\\d{1,5}%[23]F)\\K[^\\s&]+(?=%40)",
	/* Go's way to name a MySQL server. */
	"(?<=\\w:)[^\\s@]{1,128}+(?=@(?:tcp|unix)\\()",
	"(?i)(?:[?&]|; *+|\\\\u0026)\\w{0,32}?(?:password|passwd|pwd|access_token)=\\K[^\\s&]++",
	"(?i)bearer(?:[ \\t+]++|%20)(?!tokens?+(?!\\S))\\\\?[\"']?\\K[^\\s\"',;]++",
};

struct fs_redactor {
	size_t count;
	pcre2_code *rules[];
};

static void *allocate(size_t size, void *arena)
{
	return fs_arena_alloc(arena, 1, size);
}

static void keep(void *block FS_UNUSED, void *arena FS_UNUSED)
{
}

static struct fs_error *compile(struct fs_arena *arena, const char *pattern, pcre2_code **ret)
{
	pcre2_general_context *memory = pcre2_general_context_create(allocate, keep, arena);
	pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
	FS_NEED(context);
	int code = 0;
	PCRE2_SIZE offset = 0;
	*ret = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
			     PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT, &code, &offset,
			     context);
	if (*ret)
		return NULL;
	FS_NEED(code != PCRE2_ERROR_HEAP_FAILED);
	PCRE2_UCHAR reason[128];
	pcre2_get_error_message(code, reason, sizeof reason);
	return fs_error_remedy(
		fs_error_new(FS_USAGE, "'%s' has an error at byte %zu: %s", pattern, offset, reason),
		"write a Perl-style regular expression, as in 'api_key=\\K\\S+'");
}

struct fs_error *fs_redaction_check(const char *pattern)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	pcre2_code *rule = NULL;
	return *pattern ? compile(&arena, pattern, &rule) : fs_error_new(FS_USAGE, "the rule is empty");
}

struct fs_error *fs_redactor_new(struct fs_arena *arena, const struct fs_strings *patterns,
				 const struct fs_redactor **ret)
{
	if (patterns->count > FS_REDACTION_RULES_MAX)
		return fs_error_remedy(fs_error_new(FS_USAGE, "there are more than %d rules to redact by",
						    FS_REDACTION_RULES_MAX),
				       "join some with |");
	size_t count = FS_COUNT(built_in) + patterns->count;
	struct fs_redactor *redactor = fs_arena_alloc(arena, 1, sizeof *redactor + count * sizeof(void *));
	FS_NEED(redactor);
	redactor->count = count;
	for (size_t i = 0; i < count; i++)
		FS_TRY(compile(arena,
			       i < patterns->count ? patterns->items[i] : built_in[i - patterns->count],
			       &redactor->rules[i]));
	*ret = redactor;
	return NULL;
}

/* Every rule sees the text as it came, so that none hides what another looks for. */
struct search {
	const char *text;
	size_t size; /* without the mark of a cut */
	bool is_secret[TEXT_MAX];
	pcre2_match_data *match;
	pcre2_match_context *context;
	size_t steps, position;
};

static void fs_cleanup_search(struct search *search)
{
	pcre2_match_data_free(search->match);
	pcre2_match_context_free(search->context);
}

/* PCRE2's own limit starts again at each position in the text. */
static int count_step(pcre2_callout_block *block, void *context)
{
	struct search *search = context;
	size_t now = block->current_position;
	search->steps += 1 + (FS_MAX(now, search->position) - FS_MIN(now, search->position)) / BYTES_IN_STEP;
	search->position = now;
	return search->steps > STEPS_MAX ? PCRE2_ERROR_CALLOUT : 0;
}

static bool mark_matches(struct search *search, const pcre2_code *rule, uint32_t options)
{
	const PCRE2_SIZE *span = pcre2_get_ovector_pointer(search->match);
	search->steps = search->position = 0;
	for (size_t at = 0; at < search->size; at = span[1]) {
		int result = pcre2_match(rule, (PCRE2_SPTR)search->text, search->size, at,
					 options | PCRE2_NOTEMPTY | PCRE2_NO_UTF_CHECK, search->match,
					 search->context);
		if (result == PCRE2_ERROR_NOMATCH)
			break;
		if ((result < 0 && result != PCRE2_ERROR_PARTIAL) || span[0] > span[1] || span[1] <= at)
			return false;
		memset(search->is_secret + span[0], true, span[1] - span[0]);
	}
	return true;
}

static size_t without(const char *text, size_t size, const char *end)
{
	size_t length = strlen(end);
	return size >= length && memcmp(text + size - length, end, length) == 0 ? size - length : size;
}

/* How much of the text stands before the mark of a cut. */
static size_t before_mark(const char *text, size_t size)
{
	size_t unhashed = size - FS_MIN(size, HASH_DIGITS);
	size_t marked = without(text, unhashed, ELLIPSIS "#");
	return marked < unhashed ? marked : without(text, size, ELLIPSIS);
}

static bool mark_secrets(const struct fs_redactor *redactor, struct search *search, bool is_cut)
{
	search->match = pcre2_match_data_create(1, NULL);
	search->context = pcre2_match_context_create(NULL);
	if (!search->match || !search->context)
		return false;
	pcre2_set_callout(search->context, count_step, search);
	pcre2_set_heap_limit(search->context, HEAP_KIB_MAX);
	for (size_t i = 0; i < redactor->count; i++)
		if (!mark_matches(search, redactor->rules[i], is_cut ? PCRE2_PARTIAL_HARD : 0))
			return false;
	return true;
}

const char *fs_redact(const struct fs_redactor *redactor, struct fs_arena *arena, const char *text,
		      bool is_cut)
{
	if (!*text)
		return text;
	if (!redactor || !fs_text_is_clean(text, TEXT_MAX))
		return FS_REDACTED;
	size_t size = strlen(text);
	FS_AUTO(search) struct search search = { .text = text, .size = before_mark(text, size) };
	is_cut |= search.size < size || size >= UNMARKED_CUT_MIN;
	/* What the cut has left of a character. */
	for (int i = 0; is_cut && i < 3; i++)
		search.size = without(text, search.size, BAD_BYTE);
	if (!mark_secrets(redactor, &search, is_cut))
		return FS_REDACTED;
	if (search.size == size && !memchr(search.is_secret, true, size))
		return text;
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	for (size_t i = 0; i < search.size; i++)
		if (!search.is_secret[i])
			fs_buffer_append(&out, text + i, 1);
		else if (!i || !search.is_secret[i - 1])
			fs_buffer_puts(&out, FS_REDACTED);
	/* Without the hash, against which a secret in the lost part could be guessed. */
	fs_buffer_puts(&out, search.size < size ? ELLIPSIS : "");
	return out.failed ? NULL : fs_text_clean(arena, fs_buffer_text(&out), TEXT_MAX);
}
