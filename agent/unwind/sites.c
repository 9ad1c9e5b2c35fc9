#include "agent/unwind/sites.h"

#include "agent/unwind/cfi.h"
#include "agent/unwind/spans.h"
#include "common/base/map.h"
#include "common/base/text.h"
#include "common/elf/demangle.h"
#include "common/elf/plt.h"
#include "common/elf/source_table.h"

/* For each module: about 20,000 addresses. */
#define CACHE_BYTES_MAX (4 * FS_MIB)
/* Stands for all of a module whose addresses cannot be known. */
#define ANYWHERE UINT64_MAX

/* What the sites inside one symbol share. */
struct function {
	const struct fs_frame *frame;
	const char *variant;
};

struct cache {
	struct fs_hops hops;
	size_t count;
	uint64_t last_walk;
	struct fs_arena arena;
	struct fs_map functions;     /* by start */
	struct fs_map shared, texts; /* those from the table of inlined calls and lines */
	fs_known_spans rules;	     /* each with the start of its function */
	struct fs_cfi *cfi;
	bool has_inlines; /* the module had its table when the sites were made */
};

static void empty_cache(struct cache *cache)
{
	free(fs_take(cache->hops.slots));
	cache->hops.capacity = cache->count = 0;
	fs_array_fini(&cache->rules);
	fs_arena_fini(&cache->arena);
	fs_map_fini(&cache->functions);
	fs_map_fini(&cache->shared);
	fs_map_fini(&cache->texts);
}

static void free_cache(void *context)
{
	struct cache *cache = context;
	empty_cache(cache);
	fs_cfi_free(cache->cfi);
	free(cache);
}

static bool make_room(struct cache *cache)
{
	if (2 * (cache->count + 1) <= cache->hops.capacity)
		return true;
	struct fs_hops larger = { .capacity = FS_MAX(2 * cache->hops.capacity, 32) };
	if (!(larger.slots = calloc(larger.capacity, sizeof *larger.slots)))
		return false;
	for (const struct fs_hop *hop = cache->hops.slots;
	     hop && hop < cache->hops.slots + cache->hops.capacity; hop++)
		if (hop->site)
			*fs_hops_find(&larger, hop->address) = *hop;
	free(cache->hops.slots);
	cache->hops = larger;
	return true;
}

static struct fs_frame blank_frame(const char *module)
{
	return (struct fs_frame){
		.function = "", .module = module, .runtime = FS_RUNTIME_NATIVE, .file = ""
	};
}

static struct fs_error *keep_frame(struct cache *cache, struct fs_frame *frame, const struct fs_frame **ret)
{
	FS_TRY(fs_frame_seal(frame));
	FS_NEED(*ret = fs_arena_copy(&cache->arena, frame, sizeof *frame));
	return NULL;
}

/* Leaves the frame NULL if the symbol's name is empty. */
static struct fs_error *name_function(struct cache *cache, const struct fs_module *module,
				      const struct fs_symbols *symbols, const struct fs_plt_stub *stub,
				      uint64_t start, struct function *out)
{
	FS_AUTO(buffer) struct fs_buffer symbol = { 0 };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	if (stub)
		fs_plt_target(module->elf, symbols, stub, &symbol);
	else
		fs_symbols_name(symbols, start, &symbol);
	const char *variant = symbol.size ? fs_demangle((char *)symbol.data, &name) : "";
	if (stub)
		fs_buffer_puts(&name, "@plt");
	FS_NEED(!symbol.failed && !name.failed);
	if (!name.size)
		return NULL;
	struct fs_frame frame = blank_frame(module->name);
	FS_NEED(frame.function = fs_text_clean(&cache->arena, fs_buffer_text(&name), FS_FUNCTION_MAX));
	FS_NEED(out->variant = *variant ? fs_text_clean(&cache->arena, variant, FS_MODULE_MAX) : "");
	return keep_frame(cache, &frame, &out->frame);
}

/* Leaves the site's frame NULL if no symbol covers the address. */
static struct fs_error *name_site(struct cache *cache, struct fs_module *module, uint64_t address,
				  struct fs_site *site)
{
	const struct fs_symbols *symbols = NULL;
	FS_TRY(fs_module_symbols(module, &symbols));
	struct fs_plt_stub stub;
	bool in_stub = fs_plt_find(module->elf, address, &stub);
	if (in_stub) {
		site->function_start = stub.start;
		FS_NEED(site->rule = fs_rule_after_call(&cache->arena, stub.pushed, !module->elf->is_64_bit));
	} else if (!fs_symbols_find(symbols, address, site->function_start, &site->function_start)) {
		return NULL;
	}
	struct function *function = fs_map_put(&cache->functions, &site->function_start,
					       sizeof site->function_start, sizeof *function, NULL);
	FS_NEED(function);
	if (!function->frame)
		FS_TRY(name_function(cache, module, symbols, in_stub ? &stub : NULL, site->function_start,
				     function));
	site->frame = function->frame;
	site->variant = function->frame ? function->variant : "";
	return NULL;
}

/* One rule holds for most of a function's body, where samples land on ever new addresses. */
static struct fs_error *find_rule(struct cache *cache, struct fs_module *module, uint64_t address,
				  struct fs_cfi_answer *ret)
{
	const struct fs_known_span *known = fs_known_spans_find(&cache->rules, address);
	if (known) {
		*ret = (struct fs_cfi_answer){ .rule = known->value, .function_start = known->number };
		return NULL;
	}
	if (!cache->cfi)
		FS_TRY(fs_cfi_new(module->elf, &cache->cfi));
	if (module->omits_rules)
		fs_cfi_derive(cache->cfi);
	FS_TRY(fs_cfi_find(cache->cfi, address, &cache->arena, ret));
	fs_known_spans_add(&cache->rules, (struct fs_known_span){ ret->rule_start, ret->rule_end, ret->rule,
								  ret->function_start });
	return NULL;
}

static struct fs_error *fill_site(struct cache *cache, struct fs_module *module, uint64_t address,
				  struct fs_site *site)
{
	struct fs_frame frame = blank_frame(module->name);
	*site = (struct fs_site){ .module = module, .address = address, .variant = "" };
	if (address == ANYWHERE || !fs_module_is_readable(module))
		return keep_frame(cache, &frame, &site->frame);

	struct fs_cfi_answer answer;
	FS_TRY(find_rule(cache, module, address, &answer));
	site->rule = answer.rule;
	site->derived_rule = answer.derived_rule;
	site->function_start = answer.function_start;
	if (answer.rule && answer.rule->is_signal_frame) {
		frame.function = "<signal handler called>";
		frame.flags = FS_FRAME_SIGNAL;
		return keep_frame(cache, &frame, &site->frame);
	}
	FS_TRY(name_site(cache, module, address, site));
	if (site->frame)
		return NULL;
	frame.build_id = module->elf->build_id;
	frame.build_id_size = module->elf->build_id_size;
	frame.address = address;
	frame.function_start = site->function_start ?: address;
	return keep_frame(cache, &frame, &site->frame);
}

/* Many addresses share a frame, so each is kept once. */
static struct fs_error *share_frame(struct cache *cache, struct fs_frame *frame, const struct fs_frame **ret)
{
	FS_TRY(fs_frame_seal(frame));
	const struct fs_frame **known =
		fs_map_put(&cache->shared, &frame->hash, sizeof frame->hash, sizeof(void *), NULL);
	FS_NEED(known && (*known || (*known = fs_arena_copy(&cache->arena, frame, sizeof *frame))));
	*ret = *known;
	return NULL;
}

static struct fs_error *share_text(struct cache *cache, const char *text, size_t size_max, const char **ret)
{
	const char **known = fs_map_put(&cache->texts, text, strlen(text), sizeof(void *), NULL);
	FS_NEED(known && (*known || (*known = fs_text_clean(&cache->arena, text, size_max))));
	*ret = *known;
	return NULL;
}

static struct fs_error *add_line(struct cache *cache, const struct fs_source_place *place,
				 struct fs_site *site)
{
	struct fs_frame frame = *site->frame;
	if (!place->line || !fs_frame_is_named(&frame))
		return NULL;
	frame.line = place->line;
	return share_text(cache, place->file, FS_FUNCTION_MAX, &frame.file)
		       ?: share_frame(cache, &frame, &site->with_line);
}

static struct fs_error *add_source(struct cache *cache, struct fs_site *site)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_source_place places[FS_INLINING_MAX + 1];
	size_t count = 0;
	FS_TRY(fs_source_table_find(site->module->inlines.table, site->address, &scratch, places, &count));
	if (!count)
		return NULL;
	struct fs_site *inlined = NULL;
	FS_NEED(count == 1 || FS_ARENA_NEW(&cache->arena, inlined, count - 1));
	for (size_t i = 0; i + 1 < count; i++) {
		struct fs_frame frame = blank_frame(site->module->name);
		frame.runtime = site->frame->runtime;
		frame.flags = FS_FRAME_INLINED;
		inlined[i].variant = "";
		FS_TRY(share_text(cache, places[i].function, FS_FUNCTION_MAX, &frame.function));
		FS_TRY(share_frame(cache, &frame, &inlined[i].frame));
		FS_TRY(add_line(cache, &places[i], &inlined[i]));
	}
	site->inlined = inlined;
	site->inlined_count = count - 1;
	return add_line(cache, &places[count - 1], site);
}

static struct fs_error *add_site(struct cache *cache, struct fs_module *module, uint64_t address,
				 const struct fs_site **ret)
{
	struct fs_site *site;
	FS_NEED(make_room(cache) && FS_ARENA_NEW(&cache->arena, site, 1));
	FS_TRY(fill_site(cache, module, address, site));
	site->self = module->elf ? site : NULL;
	if (cache->has_inlines && !(site->frame->flags & FS_FRAME_SIGNAL))
		FS_TRY(add_source(cache, site));
	*fs_hops_find(&cache->hops, address) = fs_hop_make(site);
	cache->count++;
	*ret = site;
	return NULL;
}

static struct fs_error *site_outside_files(bool is_mapped, const struct fs_site **ret)
{
	static struct fs_frame frames[2];
	static struct fs_site sites[2];
	if (!sites[is_mapped].frame) {
		frames[is_mapped] = blank_frame(is_mapped ? "[generated code]" : "[unknown]");
		FS_TRY(fs_frame_seal(&frames[is_mapped]));
		sites[is_mapped] = (struct fs_site){ .frame = &frames[is_mapped], .variant = "" };
	}
	*ret = &sites[is_mapped];
	return NULL;
}

const struct fs_hops *fs_hops_open(struct fs_module *module, uint64_t walk)
{
	if (!module->cache) {
		if (!(module->cache = calloc(1, sizeof(struct cache))))
			return NULL;
		module->free_cache = free_cache;
	}
	struct cache *cache = module->cache;
	if (cache->last_walk != walk &&
	    (cache->arena.used > CACHE_BYTES_MAX || cache->has_inlines != module->inlines.has_table)) {
		empty_cache(cache);
		cache->has_inlines = module->inlines.has_table;
	}
	cache->last_walk = walk;
	return cache->hops.capacity || make_room(cache) ? &cache->hops : NULL;
}

struct fs_error *fs_site_get(const struct fs_mapping *mapping, uint64_t address, uint64_t walk,
			     const struct fs_site **ret)
{
	if (!mapping || !mapping->module)
		return site_outside_files(mapping, ret);
	const struct fs_hops *hops = fs_hops_open(mapping->module, walk);
	FS_NEED(hops);
	uint64_t file_address = mapping->has_bias ? address - mapping->bias : ANYWHERE;
	*ret = fs_hops_find(hops, file_address)->site;
	return *ret ? NULL : add_site(mapping->module->cache, mapping->module, file_address, ret);
}
