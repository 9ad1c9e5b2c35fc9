#include "agent/runtime/php/stack.h"

#include "agent/runtime/interpreter/frames.h"
#include "agent/runtime/interpreter/weave.h"

/* The layout of 8.2. */
enum {
	GLOBALS_FRAME = 488,
	FRAME_OPLINE = 0,
	FRAME_FUNCTION = 24,
	FRAME_CALL_INFO = 40,
	FRAME_PREVIOUS = 48,
	CALL_IS_TOP = 1 << 17, /* it was called from C, and has a host of its own */
	FUNCTION_TYPE = 0,
	FUNCTION_NAME = 8,
	FUNCTION_CLASS = 16,
	FUNCTION_FILE = 152,
	FUNCTION_LINES = 160, /* its first and its last */
	TYPE_BUILT_IN = 1,
	CLASS_NAME = 8,
	OPLINE_LINE = 24,
	STRING_HASH = 8,
	STRING_LENGTH = 16,
	STRING_TEXT = 24,
};

/* The words of a link. A request frees its names as it ends, so a later reading must match their hashes. */
enum {
	LINK_PREVIOUS = FS_LINK_GIVEN,
	LINK_FUNCTION,
	LINK_OPLINE,
	LINK_CALL_INFO,
	LINK_TYPE,
	LINK_LINE,
	LINK_CLASS,
	LINK_NAME,
	LINK_NAME_HASH,
	LINK_CLASS_NAME,
	LINK_CLASS_HASH,
	LINK_FILE,
	LINK_FILE_HASH,
	LINK_NAME_START,
	LINK_LINES,
	LINK_WORDS,
};

enum {
	TEXT_MAX = 4096,
	KEPT_LINKS_MAX = 1 << 18,
};

bool fs_php_plan(const void *state, struct fs_chain_plan *ret)
{
	const struct php *php = state;
	*ret = (struct fs_chain_plan){
		.anchor = php->globals,
		.head = { { FS_HEAD_ANCHOR, GLOBALS_FRAME } },
		.head_reads = 1,
		.link = { { FS_LINK_ADDRESS, FRAME_PREVIOUS },
			  { FS_LINK_ADDRESS, FRAME_FUNCTION },
			  { FS_LINK_ADDRESS, FRAME_OPLINE },
			  { FS_LINK_ADDRESS, FRAME_CALL_INFO },
			  { LINK_FUNCTION, FUNCTION_TYPE },
			  { LINK_OPLINE, OPLINE_LINE },
			  { LINK_FUNCTION, FUNCTION_CLASS },
			  { LINK_FUNCTION, FUNCTION_NAME },
			  { LINK_NAME, STRING_HASH },
			  { LINK_CLASS, CLASS_NAME },
			  { LINK_CLASS_NAME, STRING_HASH },
			  { LINK_FUNCTION, FUNCTION_FILE },
			  { LINK_FILE, STRING_HASH },
			  { LINK_NAME, STRING_TEXT },
			  { LINK_FUNCTION, FUNCTION_LINES } },
		.link_reads = LINK_WORDS - FS_LINK_GIVEN,
	};
	return php->globals;
}

static bool is_built_in(const uint64_t *link)
{
	return (link[LINK_TYPE] & 0xff) == TYPE_BUILT_IN;
}

/* PHP's own. It reads the bytes as signed. */
static uint64_t hash_of(const int8_t *text, size_t size)
{
	uint64_t hash = 5381;
	for (size_t i = 0; i < size; i++)
		hash = hash * 33 + (uint64_t)text[i];
	return hash | UINT64_C(1) << 63;
}

/* `string` and its hash are two words of a link. One that has no hash yet needs `is_vouched`. */
static bool put_string(const struct php *php, const uint64_t *string, bool is_vouched, struct fs_buffer *out)
{
	const struct fs_memory *memory = &php->space->memory;
	int8_t text[TEXT_MAX];
	uint64_t size = fs_memory_word(memory, string[0] + STRING_LENGTH, sizeof size);
	if (!size || size > sizeof text || !fs_memory_read(memory, string[0] + STRING_TEXT, text, size) ||
	    (string[1] ? string[1] != hash_of(text, size) : php->space->runs && !is_vouched))
		return false;
	fs_buffer_append(out, text, strnlen((const char *)text, size)); /* an anonymous class's goes on */
	return true;
}

/* Without the opcache, a name with a capital letter has no hash. */
static bool has_same_name(const struct php *php, const uint64_t *link)
{
	const struct fs_memory *memory = &php->space->memory;
	const size_t word = sizeof(uint64_t);
	return fs_memory_word(memory, link[LINK_NAME] + STRING_TEXT, word) == link[LINK_NAME_START] &&
	       fs_memory_word(memory, link[LINK_FUNCTION] + FUNCTION_NAME, word) == link[LINK_NAME] &&
	       fs_memory_word(memory, link[LINK_FUNCTION] + FUNCTION_FILE, word) == link[LINK_FILE] &&
	       fs_memory_word(memory, link[LINK_FUNCTION] + FUNCTION_LINES, word) == link[LINK_LINES];
}

static bool put_function(const struct php *php, const uint64_t *link, struct fs_buffer *out)
{
	if (!link[LINK_NAME]) {
		fs_buffer_puts(out, "{main}");
		return true;
	}
	if (link[LINK_CLASS] && !put_string(php, &link[LINK_CLASS_NAME], false, out))
		return false;
	fs_buffer_puts(out, link[LINK_CLASS] ? "::" : "");
	if (link[LINK_NAME_HASH] || !php->space->runs)
		return put_string(php, &link[LINK_NAME], false, out);
	return has_same_name(php, link) && put_string(php, &link[LINK_NAME], true, out) &&
	       has_same_name(php, link);
}

/* *ret is NULL if the names have been freed since. */
static struct fs_error *name_link(const struct php *php, const struct fs_chain *chain, size_t position,
				  const struct fs_site **ret)
{
	const uint64_t *link = fs_chain_link(chain, position);
	bool has_file = !is_built_in(link);
	/* The innermost frame has its place in a register, and a stale one in memory. */
	uint32_t line = has_file && position ? (uint32_t)link[LINK_LINE] : 0;
	struct fs_script_key key = { php->serial,
				     { link[LINK_NAME], link[LINK_NAME_HASH] ?: link[LINK_NAME_START],
				       link[LINK_CLASS_NAME], link[LINK_CLASS_HASH],
				       has_file ? link[LINK_LINES] : 0,
				       has_file ? link[LINK_FILE_HASH] ?: link[LINK_FILE] : 0, line } };
	*ret = fs_script_find(&key);
	FS_AUTO(buffer) struct fs_buffer function = { 0 };
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	if (*ret || !put_function(php, link, &function) ||
	    (has_file && !put_string(php, &link[LINK_FILE], false, &file) && link[LINK_FILE_HASH]))
		return NULL;
	FS_NEED(!function.failed && !file.failed);
	return fs_script_add(&key,
			     &(struct fs_script_place){ FS_RUNTIME_PHP, fs_buffer_text(&function),
							fs_buffer_text(&file), file.size ? line : 0 },
			     ret);
}

/* The engine links in frames without a function, or with an empty built-in one, for its own ends. */
static bool is_placeholder(const uint64_t *link)
{
	return !link[LINK_FUNCTION] || (is_built_in(link) && !link[LINK_NAME]);
}

static struct fs_error *add_frames(const struct php *php, const struct fs_chain *chain, struct fs_walk *walk,
				   struct fs_weave *weave)
{
	for (size_t i = 0; i < chain->link_count; i++) {
		const uint64_t *link = fs_chain_link(chain, i);
		const struct fs_site *site = NULL;
		if (is_placeholder(link))
			continue;
		FS_TRY(name_link(php, chain, i, &site));
		walk->is_late |= !site;
		if (!site)
			FS_TRY(fs_script_unread(FS_RUNTIME_PHP, &site));
		FS_TRY(fs_weave_add(weave, site));
		weave->run_count += !is_built_in(link) && link[LINK_CALL_INFO] & CALL_IS_TOP;
	}
	weave->is_cut = chain->is_cut;
	return NULL;
}

static bool is_glue(const void *state, const struct fs_site *site, bool is_leaf)
{
	const struct php *php = state;
	return site->module == php->module && (!is_leaf || php->space->lags);
}

/* The C library puts a new thread's own data above its stack, and the first thread's far below. */
static bool may_be_first_thread(const struct fs_chain *chain, const struct fs_walk *walk)
{
	return walk->steps.items[0].sp > chain->head[FS_HEAD_THREAD_POINTER];
}

struct fs_error *fs_php_finish(void *context, const struct fs_walk_input *input, struct fs_walk *walk)
{
	const struct php *php = context;
	struct fs_weave *weave = fs_weave_begin();
	size_t first_own = SIZE_MAX;
	for (size_t i = 0; php->globals && i < walk->steps.count; i++) {
		const struct fs_site *site = walk->steps.items[i].site;
		if (site->module != php->module)
			continue;
		first_own = FS_MIN(first_own, i);
		FS_NEED(site->function_start != php->loop - php->bias || fs_array_push(&weave->hosts, i));
	}
	walk->is_late |= !input->chain && weave->hosts.count;
	/* All threads share the frames, but those that a library starts never enter PHP. */
	if (!input->chain ||
	    (first_own == SIZE_MAX && (walk->end == FS_END_ROOT || !may_be_first_thread(input->chain, walk))))
		return NULL;
	FS_TRY(add_frames(php, input->chain, walk, weave));
	if (weave->hosts.count > weave->run_count && !weave->is_cut)
		fs_weave_drop_inner_hosts(weave, weave->hosts.count - FS_MAX(weave->run_count, 1));
	/* The loop's cold part has no name in a stripped file. */
	FS_NEED(weave->hosts.count || walk->end != FS_END_ROOT || fs_array_push(&weave->hosts, first_own));
	return fs_weave_into(weave, walk, is_glue, php, input->depth_max);
}

void fs_php_keep_frames(const struct php *php)
{
	struct fs_chain_plan plan;
	struct fs_chain chain;
	FS_AUTO(array) fs_chain_words words = { 0 };
	if (!fs_php_plan(php, &plan) ||
	    fs_failed(fs_chain_follow(&plan, &php->space->memory, 0, KEPT_LINKS_MAX, &words)) ||
	    !fs_chain_view(&plan, words.items, words.count, &chain))
		return;
	fs_script_cache_trim();
	const struct fs_site *site;
	for (size_t i = 0; i < chain.link_count; i++)
		fs_error_free(name_link(php, &chain, i, &site));
}
