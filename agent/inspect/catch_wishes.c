#include "agent/inspect/catch_wishes.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "common/base/text.h"

#define STACK_OVERFLOW "stack-overflow"
#define WHAT_IS_VALID                                                                                        \
	"give a signal, such as SIGSEGV, segv, 11 or SIGRTMIN+1; " STACK_OVERFLOW                            \
	"; or an exception's type, such as 'std::*'"

const char *fs_signal_name(int signal, char name[static FS_SIGNAL_NAME_MAX])
{
	if (sigabbrev_np(signal))
		snprintf(name, FS_SIGNAL_NAME_MAX, "SIG%s", sigabbrev_np(signal));
	else if (signal > SIGRTMIN)
		snprintf(name, FS_SIGNAL_NAME_MAX, "SIGRTMIN+%d", signal - SIGRTMIN);
	else
		snprintf(name, FS_SIGNAL_NAME_MAX, signal == SIGRTMIN ? "SIGRTMIN" : "SIG%d", signal);
	return name;
}

/* `offset` is "", or `sign` and a number. */
static int real_time_signal(int base, char sign, const char *offset)
{
	uint64_t distance = 0;
	if (*offset && (*offset != sign || !fs_parse_uint(offset + 1, &distance) ||
			distance > (uint64_t)(SIGRTMAX - SIGRTMIN)))
		return 0;
	return sign == '+' ? base + (int)distance : base - (int)distance;
}

/* `name` is without its "SIG". 0 if there is no such signal. */
static int find_signal(const char *name)
{
	static const struct {
		const char *name;
		int signal;
	} aliases[] = { { "IO", SIGIO }, { "IOT", SIGABRT }, { "CLD", SIGCHLD } };
	uint64_t number = 0;
	if (fs_parse_uint(name, &number))
		return number < NSIG ? (int)number : 0;
	if (strncasecmp(name, "RTMIN", 5) == 0)
		return real_time_signal(SIGRTMIN, '+', name + 5);
	if (strncasecmp(name, "RTMAX", 5) == 0)
		return real_time_signal(SIGRTMAX, '-', name + 5);
	for (int signal = 1; signal < NSIG; signal++)
		if (sigabbrev_np(signal) && strcasecmp(name, sigabbrev_np(signal)) == 0)
			return signal;
	for (size_t i = 0; i < FS_COUNT(aliases); i++)
		if (strcasecmp(name, aliases[i].name) == 0)
			return aliases[i].signal;
	return 0;
}

/* Of the signals and stack-overflow, the one that `word` is a slip for; or NULL. */
static const char *nearest(const char *word, char name[static FS_SIGNAL_NAME_MAX])
{
	if (fs_text_slip(word, STACK_OVERFLOW) != SIZE_MAX && strchr(word, '-'))
		return STACK_OVERFLOW;
	size_t least = SIZE_MAX;
	int best = 0;
	for (int signal = 1; signal < SIGRTMIN; signal++) {
		size_t distance = fs_text_slip(word, fs_signal_name(signal, name));
		best = distance < least ? signal : best;
		least = FS_MIN(least, distance);
	}
	return best ? fs_signal_name(best, name) : NULL;
}

/* Any other word is taken for a type, and a slip would wait for ever. SignalError and sigc::error are types.
 */
static bool can_be_type(const char *word)
{
	if (!*word || isdigit((unsigned char)*word))
		return false;
	if (strpbrk(word, ":<[*?"))
		return true;
	char name[FS_SIGNAL_NAME_MAX];
	bool looks_like_signal =
		fs_starts_with(word, "SIG") || (strncasecmp(word, "sig", 3) == 0 && nearest(word, name));
	return !looks_like_signal && !strpbrk(word, "-+,");
}

static struct fs_error *refuse(const char *word)
{
	char name[FS_SIGNAL_NAME_MAX];
	const char *meant = nearest(word, name);
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is neither a signal nor a type%s%s%s", word,
					    meant ? " (is " : "", meant ?: "", meant ? " meant?)" : ""),
			       WHAT_IS_VALID);
}

/* Operators of .NET know it by the exception codes of Windows, and by a type that is never thrown. */
static bool means_stack_overflow(const char *word)
{
	static const char *const words[] = { STACK_OVERFLOW, "0xe053534f", "0xc00000fd",
					     "e053534f",     "c00000fd",   "System.StackOverflowException" };
	for (size_t i = 0; i < FS_COUNT(words); i++)
		if (strcasecmp(word, words[i]) == 0)
			return true;
	return false;
}

static struct fs_error *add_wish(struct fs_catch_wishes *wishes, const char *word, size_t *types_size)
{
	int signal = find_signal(strncasecmp(word, "SIG", 3) == 0 ? word + 3 : word);
	size_t size = strlen(word) + 1;
	if (signal == SIGKILL)
		return fs_error_remedy(
			fs_error_new(
				FS_USAGE,
				"SIGKILL cannot be caught: it ends a process before a tracer hears of it"),
			"let an agent watch the process; it reports those that the OOM killer sends");
	if (signal) {
		wishes->signals |= fs_signal_bit(signal);
	} else if (means_stack_overflow(word)) {
		wishes->stack_overflow = true;
	} else if (!can_be_type(word)) {
		return refuse(word);
	} else if (size >= sizeof wishes->types - *types_size) {
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "the types to catch take over %d bytes", FS_CATCH_TYPES_SIZE),
			"cover several with one glob, such as 'shop::*'");
	} else {
		memcpy(wishes->types + *types_size, word, size);
		*types_size += size;
	}
	return NULL;
}

struct fs_error *fs_catch_wishes_parse(const Fs__CatchRequest *request, struct fs_catch_wishes *ret)
{
	memset(ret, 0, sizeof *ret);
	ret->count = FS_MAX(request->count, 1);
	ret->pause = request->hold || request->save_core.len;
	if (!request->n_on)
		return fs_error_remedy(fs_error_new(FS_USAGE, "there is nothing to wait for"), WHAT_IS_VALID);
	size_t types_size = 0;
	for (size_t i = 0; i < request->n_on; i++)
		FS_TRY(add_wish(ret, request->on[i], &types_size));
	return NULL;
}

void fs_catch_wishes_describe(const struct fs_catch_wishes *wishes, struct fs_buffer *out)
{
	size_t start = out->size;
	char name[FS_SIGNAL_NAME_MAX];
	for (int signal = 1; signal < NSIG; signal++)
		if (wishes->signals & fs_signal_bit(signal))
			fs_buffer_printf(out, "%s%s", out->size > start ? " or " : "",
					 fs_signal_name(signal, name));
	if (wishes->stack_overflow)
		fs_buffer_printf(out, "%sa stack overflow", out->size > start ? " or " : "");
	for (const char *glob = wishes->types; *glob; glob += strlen(glob) + 1)
		fs_buffer_printf(out, "%s%s%s", out->size > start ? " or " : "",
				 glob == wishes->types ? "an exception of the type " : "", glob);
}
