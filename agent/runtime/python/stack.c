#include "agent/runtime/interpreter/weave.h"
#include "agent/runtime/python/internal.h"
#include "common/base/clock.h"
#include "common/base/text.h"

enum {
	OWNED_BY_C_STACK = 3, /* from 3.12: the frame is no code's, and marks an entry into the loop */
	KEPT_LINKS_MAX = 1 << 17,
	CLOCK_EVERY = 64,
};

static unsigned flag_byte(const struct python_layout *layout, const uint64_t *link, int32_t offset)
{
	return link[LINK_FLAGS] >> 8 * (offset - layout->frame.flags) & 0xff;
}

static bool is_marker(const struct python_layout *layout, const uint64_t *link)
{
	return layout->minor >= 12 && flag_byte(layout, link, layout->frame.owner) == OWNED_BY_C_STACK;
}

static bool ends_run(const struct python_layout *layout, const uint64_t *link)
{
	return layout->minor == 10 || is_marker(layout, link) ||
	       (layout->frame.is_entry && flag_byte(layout, link, layout->frame.is_entry));
}

static int64_t offset_of(const struct python_layout *layout, const uint64_t *link)
{
	if (!layout->code.instructions)
		return 2 * (int64_t)(int32_t)link[LINK_INSTRUCTION];
	return (int64_t)(link[LINK_INSTRUCTION] - link[LINK_CODE] - (uint64_t)layout->code.instructions);
}

/* *ret is NULL if the code has been freed since. */
static struct fs_error *name_link(const struct python *python, const uint64_t *link,
				  const struct fs_site **ret)
{
	int64_t offset = offset_of(&python->layout, link);
	uint64_t identity[] = { link[LINK_NAME],      link[LINK_FILE],
				link[LINK_LINES],     (uint32_t)link[LINK_FIRST_LINE],
				link[LINK_NAME_HASH], link[LINK_FILE_HASH] };
	struct fs_script_key key = { python->serial,
				     { link[LINK_NAME], link[LINK_FILE], link[LINK_LINES], link[LINK_CODE],
				       link[LINK_NAME_HASH], link[LINK_FILE_HASH],
				       (uint64_t)offset << 32 | (uint32_t)link[LINK_FIRST_LINE] } };
	*ret = fs_script_find(&key);
	FS_AUTO(python_code) struct python_code code = { 0 };
	if (*ret || !fs_python_read_code(python, &python->space->memory, link[LINK_CODE], offset, &code) ||
	    memcmp(code.identity, identity, sizeof identity) != 0)
		return NULL;
	struct fs_script_place place = { FS_RUNTIME_PYTHON, fs_buffer_text(&code.name),
					 fs_buffer_text(&code.file), code.line };
	return fs_script_add(&key, code.has_begun ? &place : NULL, ret);
}

static struct fs_error *add_frames(const struct python *python, const struct fs_chain *chain,
				   struct fs_walk *walk, struct fs_weave *weave)
{
	bool has_host = true;
	for (size_t i = 0; i < chain->link_count; i++) {
		const uint64_t *link = fs_chain_link(chain, i);
		const struct fs_site *site = NULL;
		if (is_marker(&python->layout, link)) {
			if (has_host)
				FS_TRY(fs_weave_add_host_at(weave, walk, link[FS_LINK_ADDRESS], &has_host));
		} else {
			FS_TRY(name_link(python, link, &site));
			walk->is_late |= !site;
			if (!site)
				FS_TRY(fs_script_unread(FS_RUNTIME_PYTHON, &site));
			FS_TRY(fs_weave_add(weave, site));
		}
		weave->run_count += ends_run(&python->layout, link);
	}
	weave->is_cut = chain->is_cut;
	return NULL;
}

static bool is_loop(const struct python *python, const struct fs_site *site)
{
	return site->module == python->module && site->function_start == python->loop - python->bias;
}

/* A stripped file does not tell the loop's cold part by its name, but each host holds a record. */
static struct fs_error *add_hosts_by_record(const struct python *python, const struct fs_walk_input *input,
					    const struct fs_walk *walk, struct fs_weave *weave)
{
	bool found = true;
	for (uint64_t at = input->chain->head[HEAD_C_FRAME]; at && found;
	     at = fs_python_word(input->memory, at, python->layout.c_frame.previous))
		FS_TRY(fs_weave_add_host_at(weave, walk, at, &found));
	if (weave->hosts.count > weave->run_count && !weave->hosts.items[0] && !weave->is_cut)
		fs_weave_drop_inner_hosts(weave, 1);
	return NULL;
}

/* A chain that is cut may lack even its first marker. */
static struct fs_error *add_last_host(const struct python *python, const struct fs_walk *walk,
				      struct fs_weave *weave)
{
	for (size_t at = weave->hosts.count ? weave->hosts.items[weave->hosts.count - 1] + 1 : 0;
	     at < walk->steps.count; at++)
		if (is_loop(python, walk->steps.items[at].site))
			return fs_array_push(&weave->hosts, at) ? NULL : &fs_error_nomem;
	return NULL;
}

static bool is_glue(const void *state, const struct fs_site *site, bool is_leaf)
{
	/* The interpreter's own work that a profile should show apart from the function that caused it. */
	static const char *const telling[] = { "gc_collect*", "take_gil",   "sre_*",
					       "builtin_*",   "list_sort*", NULL };
	const struct python *python = state;
	const char *name = site->frame->function;
	if (site->module != python->module)
		return !site->module && fs_starts_with(name, "py::"); /* a trampoline of -X perf */
	if (fs_starts_with(python->module->name, "uwsgi"))
		return fs_starts_with(name, "Py") || fs_starts_with(name, "_Py");
	return !is_leaf || (python->space->lags && !fs_matches_any(telling, name));
}

/* The loop publishes its record a few instructions before it puts its frame there. */
static bool is_torn(const struct python *python, const struct fs_walk_input *input)
{
	const struct python_layout *layout = &python->layout;
	const struct fs_chain *chain = input->chain;
	if (layout->thread.frame || chain->is_cut)
		return false;
	uint64_t outer = fs_python_word(input->memory, chain->head[HEAD_C_FRAME], layout->c_frame.previous);
	uint64_t caller = fs_python_word(input->memory, outer, layout->c_frame.frame);
	for (size_t i = 0; caller && i < chain->link_count; i++)
		if (fs_chain_link(chain, i)[FS_LINK_ADDRESS] == caller)
			return false;
	return caller;
}

/* In that moment the record's link to the one before may be missing too, so that is_torn has nothing to
 * check. */
static struct fs_error *starts_well(const struct python *python, const struct fs_chain *chain,
				    const struct fs_walk *walk, bool *ret)
{
	const struct fs_site *site = NULL;
	*ret = chain->link_count;
	if (!*ret || python->layout.thread.frame || !is_loop(python, walk->steps.items[0].site) ||
	    is_marker(&python->layout, chain->links))
		return NULL;
	FS_TRY(name_link(python, chain->links, &site));
	*ret = site;
	return NULL;
}

/* It stays native. */
static struct fs_error *give_up(const struct python *python, struct fs_walk *walk)
{
	FS_ARRAY_EACH(step, &walk->steps)
		walk->is_late |= python->is_known && is_loop(python, step->site);
	return NULL;
}

struct fs_error *fs_python_finish(void *context, const struct fs_walk_input *input, struct fs_walk *walk)
{
	const struct python *python = context;
	const struct fs_chain *chain = input->chain;
	struct fs_weave *weave = fs_weave_begin();
	bool is_usable = false;
	if (chain && chain->head[HEAD_THREAD] && !is_torn(python, input))
		FS_TRY(starts_well(python, chain, walk, &is_usable));
	if (!chain || !is_usable)
		return give_up(python, walk);
	FS_TRY(add_frames(python, chain, walk, weave));
	if (python->layout.minor < 12)
		FS_TRY(add_hosts_by_record(python, input, walk, weave));
	else if (chain->is_cut)
		FS_TRY(add_last_host(python, walk, weave));
	/* As 3.10's loop returns, it takes its record out before its frame. */
	bool is_leaving = python->layout.minor == 10 && is_loop(python, walk->steps.items[0].site) &&
			  weave->hosts.count && weave->hosts.items[0] &&
			  weave->run_count > weave->hosts.count;
	if (!weave->frames.count || (walk->end == FS_END_ROOT && (!weave->hosts.count || is_leaving)))
		return give_up(python, walk);
	return fs_weave_into(weave, walk, is_glue, python, input->depth_max);
}

void fs_python_keep_thread(struct python *python, uint64_t thread_pointer, int64_t deadline)
{
	struct fs_chain_plan plan;
	struct fs_chain chain;
	FS_AUTO(array) fs_chain_words words = { 0 };
	if (!fs_python_plan(python, &plan) ||
	    fs_failed(
		    fs_chain_follow(&plan, &python->space->memory, thread_pointer, KEPT_LINKS_MAX, &words)) ||
	    !fs_chain_view(&plan, words.items, words.count, &chain))
		return;
	fs_script_cache_trim();
	const struct fs_site *site;
	for (size_t i = 0; i < chain.link_count && (i % CLOCK_EVERY || fs_clock_work() < deadline); i++)
		if (!is_marker(&python->layout, fs_chain_link(&chain, i)))
			fs_error_free(name_link(python, fs_chain_link(&chain, i), &site));
}
