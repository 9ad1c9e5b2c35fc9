#include "aggregator/signature/draft.h"

#include <stdarg.h>

#include "aggregator/signature/dotnet_rules.h"
#include "aggregator/signature/name.h"
#include "common/base/text.h"

enum {
	SKIPS_EXPLAINED_MAX = 64,
	SENTENCE_MAX = 1024,
};

void fs_draft_fini(struct fs_draft *draft)
{
	fs_array_fini(&draft->tokens);
	fs_buffer_fini(&draft->detail);
	fs_buffer_fini(&draft->scratch);
}

struct fs_skip fs_draft_skip(struct fs_draft *draft, size_t position)
{
	const struct fs_frame *frame = fs_draft_frame(draft, position);
	const char *reason = draft->is_dotnet ? fs_dotnet_native_skip_reason(frame) : NULL;
	/* Which native frames lie between and beneath a runtime's own depends on its build. */
	if (draft->is_managed && position > draft->first_managed && !fs_frame_is_managed(frame))
		reason = "native code that only calls the program";
	return reason ? (struct fs_skip){ .reason = reason }
		      : fs_skip_find(draft->facts->rules, frame, draft->is_static, &draft->scratch);
}

const char *fs_draft_name(struct fs_draft *draft, size_t position)
{
	const struct fs_frame *frame = fs_draft_frame(draft, position);
	fs_buffer_truncate(&draft->scratch, 0);
	if (fs_frame_is_named(frame) && !fs_frame_is_dotnet(frame) && !fs_frame_is_managed(frame))
		fs_name_normalise(&draft->scratch, frame->function, false);
	else
		fs_frame_put_label(&draft->scratch, frame);
	return fs_buffer_text(&draft->scratch);
}

/* glibc picks among __strlen_avx2, __strlen_evex and others by the CPU. */
static void put_library_function(struct fs_buffer *out, const char *function)
{
	static const char *const variants[] = { "_sse*", "_ssse3*", "_avx*", "_evex*",
						"_erms", "_ia32",   "_fma*", NULL };
	for (const char *at = function + 2; fs_starts_with(function, "__") && (at = strchr(at, '_')); at++) {
		if (fs_matches_any(variants, at)) {
			fs_buffer_append(out, function + 2, (size_t)(at - function) - 2);
			return;
		}
	}
	fs_name_normalise(out, function, true);
}

struct fs_error *fs_draft_token(struct fs_draft *draft, size_t position, bool loosely, struct fs_token *ret)
{
	const struct fs_frame *frame = fs_draft_frame(draft, position);
	struct fs_buffer *text = &draft->scratch;
	char build_id[2 * FS_BUILD_ID_MAX + 1];
	fs_buffer_truncate(text, 0);
	/* The assembly tells one Program.Main from another. */
	if (fs_frame_is_named(frame) && fs_frame_is_dotnet(frame))
		fs_buffer_printf(text, "%s %s", frame->function, frame->module);
	else if (fs_frame_is_named(frame) && fs_frame_is_managed(frame))
		fs_buffer_printf(text, "%s %s", frame->function,
				 fs_equal(frame->module, draft->facts->program) ? "" : frame->module);
	else if (fs_frame_is_named(frame) && fs_frame_is_c_library(frame))
		put_library_function(text, frame->function);
	else if (fs_frame_is_named(frame))
		fs_name_normalise(text, frame->function, true);
	else if (loosely)
		fs_buffer_printf(text, "? %s", frame->module);
	else
		fs_buffer_printf(text, "? %s %llx",
				 frame->build_id_size
					 ? fs_text_hex(build_id, frame->build_id, frame->build_id_size)
					 : frame->module,
				 (unsigned long long)frame->function_start);
	ret->position = position;
	FS_NEED(!text->failed && (ret->text = fs_arena_strdup(draft->arena, fs_buffer_text(text))));
	return NULL;
}

struct fs_error *fs_draft_add(struct fs_draft *draft, size_t position, bool loosely)
{
	struct fs_token token;
	FS_TRY(fs_draft_token(draft, position, loosely, &token));
	FS_ARRAY_EACH(earlier, &draft->tokens)
		if (fs_equal(earlier->text, token.text))
			return NULL;
	FS_NEED(fs_array_push(&draft->tokens, token));
	return NULL;
}

static int compare_tokens(const void *a, const void *b)
{
	return strcmp(((const struct fs_token *)a)->text, ((const struct fs_token *)b)->text);
}

void fs_draft_sort(struct fs_draft *draft)
{
	fs_array_sort(&draft->tokens, compare_tokens);
}

/* Without a detail, the bytes are those that the first rules hashed. */
struct fs_error *fs_draft_hash(const struct fs_draft *draft, uint64_t left_out, struct fs_hash *ret)
{
	FS_AUTO(buffer) struct fs_buffer preimage = { 0 };
	fs_hash_put_text(&preimage, draft->facts->kind);
	fs_buffer_put_varint(&preimage, draft->sent_from_outside);
	fs_hash_put_text(&preimage, draft->names_program ? draft->facts->program : "");
	for (size_t i = 0; i < draft->tokens.count; i++, left_out >>= 1)
		if (!(left_out & 1))
			fs_hash_put_text(&preimage, draft->tokens.items[i].text);
	if (draft->detail.size) {
		fs_hash_put_text(&preimage, "");
		fs_hash_put_field(&preimage, draft->detail.data, draft->detail.size);
	}
	FS_TRY(fs_buffer_check(&preimage));
	*ret = fs_hash_bytes(preimage.data, preimage.size);
	return NULL;
}

struct fs_error *fs_draft_explain(struct fs_draft *draft, const char *format, ...)
{
	char sentence[2 * SENTENCE_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(sentence, sizeof sentence, format, args);
	va_end(args);
	const char *clean = fs_text_clean(draft->arena, sentence, SENTENCE_MAX);
	FS_NEED(clean);
	for (size_t i = 0; i < draft->explanation.count; i++)
		if (fs_equal(draft->explanation.items[i], clean))
			return NULL;
	return fs_strings_add(&draft->explanation, draft->arena, clean);
}

struct fs_error *fs_draft_explain_skip(struct fs_draft *draft, size_t position, struct fs_skip skip)
{
	if (draft->explanation.count >= SKIPS_EXPLAINED_MAX)
		return draft->explanation.count > SKIPS_EXPLAINED_MAX
			       ? NULL
			       : fs_draft_explain(draft, "Further frames are skipped too.");
	/* The runtime's way to die is a dozen functions without names. */
	const struct fs_frame *frame = fs_draft_frame(draft, position);
	bool by_module = (draft->is_dotnet || draft->is_managed) && !fs_frame_is_named(frame) && !skip.glob;
	const char *name = by_module ? frame->module : fs_draft_name(draft, position);
	return skip.glob
		       ? fs_draft_explain(draft, "%s is skipped as %s \"%s\".", name, skip.reason, skip.glob)
		       : fs_draft_explain(draft, "%s is skipped as %s.", name, skip.reason);
}
