#include "agent/symbols/kernel_frames.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>

#include "agent/symbols/kallsyms.h"
#include "agent/unwind/spans.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/map.h"
#include "common/base/text.h"

/* About 4,000 functions. */
#define CACHE_BYTES_MAX FS_MIB
#define MODULES_INTERVAL FS_SECOND
#define RECENT_BITS 11
#define LISTED_FRAMES_MAX 64 /* the kernel lists no more */

struct named_site {
	struct fs_site site;
	struct fs_frame frame;
};

struct fs_kernel_frames {
	const char *scratch_dir;
	pthread_t loader;
	bool has_loader;
	atomic_bool is_loaded; /* until then the next three are the loader's */
	struct fs_kallsyms *symbols;
	struct fs_hash modules;
	char problem[FS_ERROR_TEXT_MAX];

	int64_t modules_checked;
	struct fs_map sites;	  /* by the start of their function; 0 for code without a name */
	fs_known_spans functions; /* to those sites */
	struct fs_arena arena;
	struct recent_site {
		uint64_t address;
		const struct fs_site *site;
		uint64_t key; /* a hash of its frame, which is odd if that is a named one of the kernel proper
			       */
	} recent[1 << RECENT_BITS];
};

/* Of the name and the address of each. The rest of a line changes with its use. */
static struct fs_hash hash_modules(void)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	bool is_read = !fs_failed(fs_file_read(AT_FDCWD, "/proc/modules", FS_MIB, &text)) && text.size;
	for (char *rest = (char *)text.data, *line; is_read && (line = fs_text_next_line(&rest));) {
		fs_buffer_append(&key, line, strcspn(line, " "));
		fs_buffer_puts(&key, strstr(line, " 0x") ?: "");
	}
	return fs_hash_bytes(fs_buffer_text(&key), key.size);
}

static struct fs_error *read_symbols(struct fs_kernel_frames *frames)
{
	FILE *text = fopen("/proc/kallsyms", "re");
	if (!text)
		return fs_error_os(errno, "open /proc/kallsyms");
	struct fs_error *error = fs_kallsyms_load(text, frames->scratch_dir, &frames->symbols);
	fclose(text);
	return error;
}

static void *load(void *context)
{
	struct fs_kernel_frames *frames = context;
	frames->modules = hash_modules();
	FS_AUTO(error) struct fs_error *error = read_symbols(frames);
	if (error)
		fs_error_format(error, frames->problem);
	frames->is_loaded = true;
	return NULL;
}

static void await_loader(struct fs_kernel_frames *frames)
{
	if (frames->has_loader)
		pthread_join(frames->loader, NULL);
	frames->has_loader = false;
}

struct fs_error *fs_kernel_frames_open(const char *scratch_dir, struct fs_kernel_frames **ret)
{
	struct fs_kernel_frames *frames = calloc(1, sizeof *frames);
	FS_NEED(frames);
	frames->scratch_dir = scratch_dir;
	/* It takes a tenth of a second, for which a command should not wait. */
	frames->has_loader = pthread_create(&frames->loader, NULL, load, frames) == 0;
	if (!frames->has_loader)
		load(frames);
	*ret = frames;
	return NULL;
}

static void forget_sites(struct fs_kernel_frames *frames)
{
	fs_map_fini(&frames->sites);
	fs_array_fini(&frames->functions);
	fs_arena_fini(&frames->arena);
	memset(frames->recent, 0, sizeof frames->recent);
}

void fs_kernel_frames_close(struct fs_kernel_frames *frames)
{
	if (!frames)
		return;
	await_loader(frames);
	forget_sites(frames);
	fs_kallsyms_free(frames->symbols);
	free(frames);
}

const char *fs_kernel_frames_problem(struct fs_kernel_frames *frames)
{
	return frames->is_loaded && !frames->symbols ? frames->problem : NULL;
}

struct fs_error *fs_kernel_frame_make(struct fs_arena *arena, char *name, struct fs_frame *out)
{
	const char *module = strstr(name, " [");
	*out = (struct fs_frame){ .runtime = FS_RUNTIME_KERNEL, .file = "" };
	FS_NEED(out->module = module ? fs_text_clean(arena, module + 1, FS_MODULE_MAX) : "[kernel]");
	name[strcspn(name, ".+ ")] = '\0'; /* the compiler's suffix, or an offset */
	FS_NEED(out->function = fs_text_clean(arena, name, FS_FUNCTION_MAX));
	return fs_frame_seal(out);
}

/* Each line is as "[<0>] ep_poll+0x2a1/0x3c0", and has a bare address where the code has no name. */
struct fs_error *fs_kernel_stack_parse(struct fs_arena *arena, const char *text, struct fs_stack *ret)
{
	*ret = (struct fs_stack){ 0 };
	char *rest = fs_arena_strdup(arena, text);
	FS_NEED(rest && FS_ARENA_NEW(arena, ret->frames, LISTED_FRAMES_MAX));
	for (char *line; ret->frame_count < LISTED_FRAMES_MAX && (line = fs_text_next_line(&rest));) {
		char *name = strstr(line, "] "), unnamed[] = "";
		struct fs_frame *frame;
		if (!name)
			continue;
		FS_NEED(FS_ARENA_NEW(arena, frame, 1));
		FS_TRY(fs_kernel_frame_make(arena, strchr(name, '+') ? name + 2 : unnamed, frame));
		ret->frames[ret->frame_count++] = frame;
	}
	return NULL;
}

static struct fs_error *find_site(struct fs_kernel_frames *frames, uint64_t address,
				  const struct fs_site **ret)
{
	const struct fs_known_span *known = fs_known_spans_find(&frames->functions, address);
	if (known) {
		*ret = known->value;
		return NULL;
	}
	struct fs_kernel_symbol symbol;
	if (!fs_kallsyms_find(frames->symbols, address, &symbol))
		symbol.start = 0;
	struct named_site *named =
		fs_map_put(&frames->sites, &symbol.start, sizeof symbol.start, sizeof *named, NULL);
	FS_NEED(named);
	if (!named->site.frame) {
		char name[FS_KERNEL_NAME_MAX] = "";
		if (symbol.start)
			fs_kallsyms_name(frames->symbols, &symbol, name);
		FS_TRY(fs_kernel_frame_make(&frames->arena, name, &named->frame));
		named->site = (struct fs_site){ .frame = &named->frame, .variant = "" };
	}
	*ret = &named->site;
	if (symbol.start)
		fs_known_spans_add(&frames->functions,
				   (struct fs_known_span){ symbol.start, symbol.end, .value = *ret });
	return NULL;
}

/* NULL when memory runs out. */
static const struct recent_site *recall(struct fs_kernel_frames *frames, uint64_t address)
{
	struct recent_site *recent =
		&frames->recent[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_BITS)];
	const struct fs_site *site = NULL;
	if (recent->site && recent->address == address)
		return recent;
	if (fs_failed(find_site(frames, address, &site)) || !site)
		return NULL;
	bool is_proper = fs_frame_is_named(site->frame) && fs_equal(site->frame->module, "[kernel]");
	*recent = (struct recent_site){ address, site, fs_hash_short(&site->frame->hash) << 1 | is_proper };
	return recent;
}

/* The next address; 0 at the end. The marks between the parts of a chain are skipped. */
static uint64_t next_address(const uint8_t *chain, size_t count, size_t *at)
{
	for (uint64_t word = 0; *at < count;) {
		memcpy(&word, chain + (*at)++ * sizeof word, sizeof word);
		if (word < (uint64_t)PERF_CONTEXT_MAX)
			return word;
	}
	return 0;
}

/* Adds the chain's frames to *key, or makes it 0. Returns whether all are named ones of the kernel proper. */
static bool mix_chain(struct fs_kernel_frames *frames, const uint8_t *chain, size_t count, uint64_t *key)
{
	uint64_t proper = 1;
	size_t at = 0;
	for (uint64_t address, is_return = 0; (address = next_address(chain, count, &at)); is_return = 1) {
		const struct recent_site *recent = recall(frames, address - is_return);
		if (!recent) {
			*key = 0;
			return false;
		}
		*key = fs_fold_mix(*key, recent->key);
		proper &= recent->key;
	}
	return proper;
}

/* One module may have taken the place of another. Returns whether the names have changed. */
static bool follow_modules(struct fs_kernel_frames *frames, int64_t now)
{
	frames->modules_checked = now;
	struct fs_hash modules = hash_modules();
	if (fs_hash_equal(&modules, &frames->modules))
		return false;
	forget_sites(frames);
	fs_kallsyms_free(fs_take(frames->symbols));
	load(frames);
	return true;
}

uint64_t fs_kernel_frames_mix(struct fs_kernel_frames *frames, const uint8_t *chain, size_t count,
			      int64_t now, uint64_t key)
{
	if (!count)
		return key;
	await_loader(frames);
	if (!frames->symbols)
		return key;
	if (frames->arena.used + fs_map_count(&frames->sites) * sizeof(struct named_site) > CACHE_BYTES_MAX)
		forget_sites(frames);
	bool is_current = mix_chain(frames, chain, count, &key) ||
			  now - frames->modules_checked < MODULES_INTERVAL || !follow_modules(frames, now);
	return is_current ? key : 0;
}

struct fs_error *fs_kernel_frames_add(struct fs_kernel_frames *frames, const uint8_t *chain, size_t count,
				      int64_t now, struct fs_walk *walk)
{
	size_t wanted = 0, at = 0;
	while (next_address(chain, count, &at))
		wanted++;
	if (!wanted || walk->steps.count + wanted > FS_STACK_FRAMES_MAX)
		return NULL;
	fs_kernel_frames_mix(frames, chain, count, now, 0); /* brings the names up to date */
	if (!frames->symbols)
		return NULL;

	FS_NEED(fs_array_reserve(&walk->steps, walk->steps.count + wanted));
	struct fs_step *steps = walk->steps.items;
	memmove(steps + wanted, steps, walk->steps.count * sizeof *steps);
	walk->steps.count += wanted;
	at = 0;
	for (size_t i = 0; i < wanted; i++) {
		const struct recent_site *recent = recall(frames, next_address(chain, count, &at) - (i > 0));
		FS_NEED(recent);
		steps[i] = (struct fs_step){ .site = recent->site, .is_interrupted = i == 0 };
	}
	return NULL;
}
