/* A fingerprint in the making. Private to this folder. */
#pragma once

#include "aggregator/signature/fingerprint.h"

/* One function as it enters a fingerprint. */
struct fs_token {
	const char *text;
	size_t position; /* in the stack */
};

struct fs_draft {
	struct fs_arena *arena;
	const struct fs_crash_facts *facts;
	bool is_static, is_dotnet, is_managed;
	size_t first_managed; /* the position of the first such frame, if `is_managed` */
	FS_ARRAY(struct fs_token) tokens;
	size_t first_blamed; /* the tokens before it are wrappers, or only perhaps */
	bool names_program, sent_from_outside;
	struct fs_buffer detail;  /* an assertion, an exception's type, or nothing */
	struct fs_buffer scratch; /* check it for failure once, at the end */
	struct fs_strings explanation;
};

void fs_draft_fini(struct fs_draft *draft);
#define fs_cleanup_draft fs_draft_fini

static inline const struct fs_frame *fs_draft_frame(const struct fs_draft *draft, size_t position)
{
	return draft->facts->stack.frames[position];
}

struct fs_skip fs_draft_skip(struct fs_draft *draft, size_t position);
/* The function as a title shows it. Lasts until the next call on the draft. */
const char *fs_draft_name(struct fs_draft *draft, size_t position);
/* Code without a name is known only within its build; `loosely`, by its module alone. */
FS_MUST_CHECK struct fs_error *fs_draft_token(struct fs_draft *draft, size_t position, bool loosely,
					      struct fs_token *ret);
/* Each function counts once, so the depth of a recursion does not matter. */
FS_MUST_CHECK struct fs_error *fs_draft_add(struct fs_draft *draft, size_t position, bool loosely);
/* Sorts the tokens by their text. */
void fs_draft_sort(struct fs_draft *draft);
/* Leaves out the tokens whose bits are set in `left_out`. */
FS_MUST_CHECK struct fs_error *fs_draft_hash(const struct fs_draft *draft, uint64_t left_out,
					     struct fs_hash *ret);

/* Adds a sentence, unless it is there already. */
FS_MUST_CHECK FS_PRINTF(2, 3) struct fs_error *fs_draft_explain(struct fs_draft *draft, const char *format,
								...);
FS_MUST_CHECK struct fs_error *fs_draft_explain_skip(struct fs_draft *draft, size_t position,
						     struct fs_skip skip);
